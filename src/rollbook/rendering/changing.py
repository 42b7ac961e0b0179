"""Draw poses whose model changes from one to the next, through either back end."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import UsageError
from rollbook.rendering.backend import Backend, empty_pictures
from rollbook.rendering.config import RenderConfig
from rollbook.rendering.listing import body_labels
from rollbook.rendering.looks import LookContext
from rollbook.rendering.model_state import AssetState, ModelFields, ModelState, restored
from rollbook.rendering.pose import Pose

_MOST_BACKENDS = 16
_UNLABELLED = -2


class _Prepared(NamedTuple):
    """A back end for one set of assets."""

    assets: AssetState
    backend: Backend
    fields: ModelFields  # of the back end's own model
    labels: Array | None  # maps a body's id + 1 to its id in the first model, if they differ


class ChangingRenderer:
    """Draws each pose with the model that it carries, or else with the first model."""

    def __init__(
        self,
        model: mujoco.MjModel,
        config: RenderConfig,
        start: Callable[[mujoco.MjModel], Backend],
        episodes: int,
    ) -> None:
        """Start no back end yet, since the poses may all carry other models.

        Args:
            model: The first model. Its bodies are the labels of all segmentations.
            config: The cameras and modalities.
            start: Makes a back end for a model.
            episodes: How many are drawn in turn, each perhaps with assets of its own.

        """
        self.model, self._config, self._start = model, config, start
        self._capacity = min(episodes, _MOST_BACKENDS)
        self._first: Backend | None = None
        self._prepared: list[_Prepared] = []  # in the order of their last use

    def draw(self, poses: Sequence[Pose], contexts: Sequence[LookContext] = ()) -> dict[str, Array]:
        """Give the arrays of `empty_pictures`, with a row for each pose."""
        states = [pose.model for pose in poses if pose.model]
        if not states:
            self._first = self._first or self._start(self.model)
            return self._first.draw(poses, contexts)
        if self._first:
            self._first.close()
            self._first = None
        out = empty_pictures(self._config, len(poses))
        contexts, first = contexts or [LookContext()] * len(poses), 0
        for _, group in groupby(states, lambda state: (state.appearance, state.assets)):
            state, *others = group
            rows = slice(first, first := first + 1 + len(others))
            for name, drawn in self._draw_alike(state, poses[rows], contexts[rows]).items():
                out[name][rows] = drawn
        return out

    def close(self) -> None:
        """Close all back ends."""
        for backend in filter(
            None, [self._first, *(prepared.backend for prepared in self._prepared)]
        ):
            backend.close()
        self._first, self._prepared = None, []

    def _draw_alike(
        self, state: ModelState, poses: Sequence[Pose], contexts: Sequence[LookContext]
    ) -> dict[str, Array]:
        prepared = self._prepare(state)
        prepared.fields.write_appearance(state.appearance)
        current = [context._replace(appearance=state.appearance) for context in contexts]
        arrays = prepared.backend.draw(poses, current)
        if prepared.labels is not None:
            for camera in self._config.cameras:
                key = f"{camera}_segmentation"
                arrays[key] = _relabelled(arrays[key], prepared)
        return arrays

    def _prepare(self, state: ModelState) -> _Prepared:
        known = (n for n, prepared in enumerate(self._prepared) if prepared.assets == state.assets)
        if (place := next(known, None)) is not None:
            # Later snapshots share the newest of the equal bytes, which then compare at once.
            self._prepared.append(self._prepared.pop(place)._replace(assets=state.assets))
            return self._prepared[-1]
        if len(self._prepared) >= self._capacity:
            self._prepared.pop(0).backend.close()
        model = restored(state)
        for name in self._config.all_cameras:
            if _has_camera(self.model, name) and not _has_camera(model, name):
                raise UsageError(f"the task compiled a new model, which lacks the camera {name}")
        backend, labels = self._start(model), None
        first_labels, own_labels = body_labels(self.model), body_labels(model)
        if "segmentation" in self._config.modalities and own_labels != first_labels:
            ids = {label: number for number, label in enumerate(first_labels)}
            labels = np.array([-1, *(ids.get(label, _UNLABELLED) for label in own_labels)])
        self._prepared.append(_Prepared(state.assets, backend, ModelFields(backend.model), labels))
        return self._prepared[-1]


def _has_camera(model: mujoco.MjModel, name: str) -> bool:
    return bool(mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, name) >= 0)


def _relabelled(bodies: Array, prepared: _Prepared) -> Array:
    """Number a later model's bodies as the first model does, by their names."""
    relabelled: Array = np.asarray(prepared.labels)[bodies + 1]
    if (unknown := bodies[relabelled == _UNLABELLED]).size:
        name = body_labels(prepared.backend.model)[unknown[0]]
        raise UsageError(
            f"segmentation has no label for {name}, since the task's first model lacks that body; "
            "give the model that `make` starts with every body that an episode can have"
        )
    return relabelled
