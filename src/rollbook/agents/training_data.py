"""What an evaluation must know of the data that an agent trained on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.agents.preparation import Preparation, common_preparation
from rollbook.artifacts.manifest import Manifest, Origin, inputs_in, read_manifest
from rollbook.core.episode import Episode
from rollbook.core.errors import UsageError
from rollbook.core.feature import non_camera_observations
from rollbook.core.identity import fingerprints_of, identity_of, parents_of
from rollbook.core.task_lookup import simulator_options
from rollbook.data.fields import DataPath
from rollbook.data.formats.store.layout import JPEG_QUALITY
from rollbook.data.mix import DataMix, MixComponent
from rollbook.data.opening import artifact_folder
from rollbook.data.subset import Subset
from rollbook.rendering.config import MAIN_CAMERA, POINT_CLOUD, RenderConfig
from rollbook.sim.evaluation.starts import stored_fingerprints


class Seen:
    """Each task's starts, which a test avoids, its instructions, pictures and episodes."""

    def __init__(self, components: Sequence[Subset]) -> None:
        """The starts are those of the whole datasets, so that all mixes get the same test."""
        self.starts: dict[str, list[str]] = defaultdict(list)
        self.views: dict[str, RenderConfig] = {}
        self._texts: dict[str, set[str]] = defaultdict(set)
        self._options: dict[str, list[dict[str, Any]]] = defaultdict(list)  # of its simulators
        self._identities: set[str] = set()
        self._fingerprints: set[str] = set()
        # By task, one episode of each kind of preparation.
        self._prepared: dict[str, dict[object, tuple[Episode, Preparation]]] = defaultdict(dict)
        for component in components:
            drawn = drawn_with(component)
            for episode in component.whole.lazy_episodes(cameras=()):
                task = episode.task or component.task
                if first := {
                    key: rows[0] for key, rows in non_camera_observations(episode).items()
                }:
                    self.starts[task] += stored_fingerprints(
                        task, first, is_collected=component.is_collected
                    )
                for view, _ in drawn:
                    if (
                        self.views.setdefault(task, view).look != view.look
                    ):  # then it is tested plain
                        self.views[task] = self.views[task].model_copy(update={"look": None})

    def learn(self, component: Subset, index: int) -> Episode:
        """Note that the agent learns from an episode of `component`, and give it without frames."""
        episode = component.lazy_episode(index, cameras=())
        self._texts[episode.task].update(episode.instructions or [episode.instruction])
        if (options := simulator_options(episode)) and options not in self._options[episode.task]:
            self._options[episode.task].append(options)
        self._identities.add(identity_of(episode))
        # What it was generated from can no longer count as held out.
        self._fingerprints |= {*fingerprints_of(episode), *parents_of(episode)}
        changes = episode.provenance.changes if episode.provenance else ()
        if (kind := (id(component), repr(changes))) not in self._prepared[episode.task]:
            stored = component.whole.lazy_episode(
                component.indices[index], cameras=()
            )  # which may name no task
            sample = replace(
                episode, frames=dict.fromkeys(component.cameras, np.empty(0, np.uint8))
            )
            self._prepared[episode.task][kind] = (sample, Preparation.of(stored))
        return episode

    @property
    def preparations(self) -> dict[str, Preparation]:
        """By task, what was done to its episodes. It is empty if nothing was, to any."""
        found = {
            task: common_preparation(self._prepared[task].values())
            for task in sorted(self._prepared)
        }
        for task, (first, *others) in self._options.items():
            keys = {k for other in others for k in {*first, *other} if first.get(k) != other.get(k)}
            if keys := {key for key in keys if not key.startswith("reward")}:
                found[task].obstacles["action"] = (
                    f"its episodes of {task} were simulated with different `{min(keys)}`"
                )
        return {} if all(preparation.is_empty for preparation in found.values()) else found

    @property
    def for_card(self) -> dict[str, Any]:
        """The fields of a `TaskCard` and of an `Experience`."""
        texts = {task: sorted(self._texts[task]) for task in sorted(self._texts)}
        return {
            "tasks": list(texts),
            "instructions": texts,
            "seen_starts": self.starts,
            "simulator_options": {task: min(own, key=repr) for task, own in self._options.items()},
            "trained_on": sorted(self._identities),
            "fingerprints": sorted(self._fingerprints - self._identities),
            "preparations": self.preparations,
        }


def describe(components: Sequence[Subset]) -> dict[str, Any]:
    """Give the fields of a `DataCard` and an `Experience`, if it may learn from every episode."""
    seen = Seen(components)
    for component in components:
        for index in range(len(component)):
            seen.learn(component, index)
    return seen.for_card | {"views": seen.views}


def counts_of(components: Sequence[Subset], described: Mapping[str, Any]) -> dict[str, Any]:
    """Give the summary of a training on `components`, from what `describe` says of them."""
    return {"tasks": list(filter(None, described["tasks"])), "episodes": sum(map(len, components))}


def training_components(
    paths: Sequence[DataPath], mix: DataMix, *, train_only: bool = False
) -> list[MixComponent]:
    """Open a user's agent's part of its datasets, and refuse it if the agent could not be played.

    The arguments are those of `DataMix.of`.
    """
    components = mix.of(paths, train_only=train_only)
    preparations = describe(components)["preparations"]
    if not mix.holds_out:
        check_playable(preparations)
    return components


def check_playable(preparations: Mapping[str, Preparation]) -> None:
    """Refuse data that was transformed in a way that cannot be reproduced in a simulator."""
    for preparation in preparations.values():
        if reason := next(iter(preparation.obstacles.values()), None):
            raise UsageError(f"an agent that learns from this data cannot be played: {reason}")


def drawn_with(
    component: Subset, *, at_stored_size: bool = False
) -> list[tuple[RenderConfig, int | None]]:
    """Find in the lineage how each source's frames were drawn, and their JPEG quality.

    Empty unless rollbook drew them all, and they still have their cameras' names. Frames that were
    resized afterwards have the size that they were drawn at, unless `at_stored_size`.
    """
    if not any(each.is_drawn for each in component.features.values()):
        return []
    if (folder := artifact_folder(Path(component.whole.path))) is None:
        return []
    manifest = read_manifest(folder)
    waiting: list[Manifest | Origin] = [manifest]
    found = []
    is_resized = not at_stored_size and bool(Preparation.of(component.lazy_episode(0, ())).scaled)
    while waiting:
        if (recipe := waiting.pop(0)).role == "rendering":
            config = RenderConfig.parse(recipe.params["config"])
            if (view := _as_stored(config, component, keeps_size=is_resized)) is None:
                return []
            quality = manifest.params.get("jpeg_quality")
            is_jpeg = recipe.params["config"].get("frames") == "jpeg" and not is_resized
            found.append((view, quality or (JPEG_QUALITY if is_jpeg else None)))
        elif not recipe.upstream or recipe.role == "rollout":
            return []
        else:
            waiting += [manifest.lineage[name] for name in inputs_in(manifest.lineage, recipe)]
    return found


def _as_stored(config: RenderConfig, component: Subset, *, keeps_size: bool) -> RenderConfig | None:
    """Leave out the cameras that the data has lost, and follow its size unless it `keeps_size`."""
    drawn = list(config.cameras)
    if MAIN_CAMERA in drawn:
        sources = (each.camera for each in component.whole.features.values() if each.camera)
        drawn = list(
            dict.fromkeys(
                [
                    *(component.whole.features[n].camera or n for n in component.whole.cameras),
                    *sources,
                ]
            )
        )[: len(drawn)]
    renamed = {"rgb": drawn[0]} | {f"rgb_{each}": each for each in drawn}  # by the first RLDS
    stored = [component.features[name] for name in component.cameras] or component.features.values()
    sizes: dict[str, tuple[int, ...]] = {}
    for each in (each for each in stored if each.camera):
        if name := each.camera if each.camera in drawn else renamed.get(each.camera or ""):
            sizes.setdefault(name, each.shape[:2] if each.kind == "image" else config.size_of(name))
    if not sizes and POINT_CLOUD not in component.features:
        return None
    changes: dict[str, Any] = {
        "cameras": tuple(sizes or drawn),
        "layout": "hwc",
        "frames": "lossless",
    }
    if "points" in config.modalities:
        changes["points"] = config.points.model_copy(
            update={"cameras": config.points.cameras or tuple(drawn)}
        )
    resized = [size for name, size in sizes.items() if size != config.size_of(name)]
    if resized and not keeps_size:
        own = {k: each.model_copy(update={"size": None}) for k, each in config.placements.items()}
        changes |= {"size": resized[0], "placements": own}
    return config.model_copy(update=changes)
