"""Trained networks as policies."""

from collections import deque
from collections.abc import Mapping

import numpy as np
import torch

from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.config import PixelConfig
from rollbook.agents.bc.language import Reader
from rollbook.agents.bc.pixel_network import PixelNetwork
from rollbook.agents.bc.state_network import StateNetwork
from rollbook.agents.compute import repeatable
from rollbook.core.episode import Array, Floats
from rollbook.core.errors import UsageError
from rollbook.core.images import decode_images, encode_jpegs
from rollbook.core.registry import TASKS

_CENTRE = (0.5, 0.5)


class StatePolicy:
    """A `Policy` that reads the observations that it trained on, without pictures."""

    def __init__(self, network: StateNetwork, card: BcCard) -> None:
        self.tasks, self._card = card.tasks, card
        self._network, self._device = network.eval(), network.stem.weight.device
        self._task = 0 if len(self.tasks) == 1 else None

    def reset(self, task: str) -> None:
        """Choose the task to act on."""
        self._task = _index_of(task, self.tasks, stands_in=len(self.tasks) == 1)

    def act(self, observations: Mapping[str, Array]) -> Floats:
        """Map observations, each (B, ...), to actions (B, A)."""
        if self._task is None:
            raise UsageError("call reset(task) before act: the policy knows several tasks")
        spaces = self._card.spaces[self.tasks[self._task]]
        inputs = torch.tensor(
            spaces.inputs(observations, self._card.widths[0]), device=self._device
        )
        with torch.inference_mode(), repeatable():
            task = torch.full((len(inputs),), self._task, device=self._device)
            return spaces.actions(self._network(inputs, task).cpu().numpy())


class PixelPolicy:
    """A `Policy` that looks every few steps, and acts from its last chunk in between."""

    def __init__(self, network: PixelNetwork, card: BcCard, reader: Reader) -> None:
        self.tasks, self.view = card.tasks, card.view
        self.terminate: Floats = np.zeros(0, np.float32)  # (B,), how sure its last look was
        self._network, self._device = network.eval(), network.stem.weight.device
        self._card, self._reader = card, reader
        self._layout, self._spaces = card.layout, card.spaces[card.tasks[0]]
        self._config = card.config.pixels or PixelConfig()
        self._windows: deque[list[Floats]] = deque(maxlen=self._config.window)
        self._planned: deque[Floats] = deque()
        self._task = self.tasks[0] if len(self.tasks) == 1 else None

    def reset(self, task: str) -> None:
        """Forget the frames and the chunk. The task only matters if no instruction is given."""
        self._task = self.tasks[_index_of(task, self.tasks, stands_in=True)]
        self._windows.clear()
        self._planned.clear()

    def act(self, observations: Mapping[str, Array]) -> Floats:
        """Map frames, `instruction` and any columns of `state` that are the robot's to (B, A)."""
        robot = self._robot(observations)
        if self._windows and len(robot) != len(self._windows[0][0]):
            raise UsageError("the number of episodes changed; call reset(task) first")
        if not self._planned:
            self._look(observations, robot)
        return self._planned.popleft()

    def _robot(self, observations: Mapping[str, Array]) -> Floats:
        if self._card.config.observations:
            return self._spaces.inputs(observations, 0)
        if self._layout is None:
            cameras = self._card.cameras  # the last resort, since asking for frames draws them
            key = next((k for k in observations if k not in (*cameras, "instruction")), cameras[0])
            return np.zeros((len(observations.get(key, ())), 0), np.float32)
        state, width = (
            np.asarray(observations.get("state", ()), np.float32),
            self._layout.robot.stop,
        )
        if state.ndim != 2 or state.shape[1] not in (width, self._spaces.observations[0][1]):
            raise UsageError(f"the policy reads `state` as (B, {width}), found {state.shape}")
        return state[:, self._layout.robot]

    def _look(self, observations: Mapping[str, Array], robot: Floats) -> None:
        frames = [
            self._as_in_training(observations, name, len(robot)) for name in self._card.cameras
        ]
        text = self._reader(self._texts(observations, len(robot))).to(self._device)
        self._windows.extend([frames] * (1 if self._windows else self._config.window))
        windows = [np.stack(camera, axis=1) for camera in zip(*self._windows, strict=True)]
        with torch.inference_mode(), repeatable():
            state, *images = (torch.tensor(each, device=self._device) for each in (robot, *windows))
            prediction = self._network(images, state, text)
        self.terminate = prediction.terminate.sigmoid().cpu().numpy()
        chunk = self._spaces.actions(prediction.actions.cpu().numpy())
        self._planned.extend(chunk.swapaxes(0, 1)[: self._config.execute])

    def _texts(self, observations: Mapping[str, Array], count: int) -> list[str]:
        if "instruction" in observations:
            texts: list[str] = np.ravel(observations["instruction"]).tolist()
        elif self._task:
            texts = self._card.instructions[self._task][:1]
        else:
            raise UsageError("give the observation `instruction`, or call reset(task) before act")
        if len(texts) not in (1, count) or not all(isinstance(text, str) for text in texts):
            raise UsageError(f"instruction must be one text, or one for each of {count} episodes")
        return texts * (count // len(texts))

    def _as_in_training(self, observations: Mapping[str, Array], camera: str, count: int) -> Floats:
        from rollbook.data.loading.resize import (
            crop_and_resize,  # a state policy need not load numba
        )

        frames = np.ascontiguousarray(observations[camera]) if camera in observations else None
        size = (
            self.view.size_of(camera)
            if self.view
            else ("H", "W")
            if frames is None
            else frames.shape[1:3]
        )
        if frames is None or frames.shape != (count, *size, 3) or frames.dtype != np.uint8:
            found = "nothing" if frames is None else f"{frames.dtype} {frames.shape}"
            hint = "" if self.view else "; in a simulator, `evaluate.render` says how to draw them"
            raise UsageError(
                f"the policy trained on {f'{self.view.orientation} ' if self.view else ''}frames "
                f"from {camera}: expected uint8 {(count, *size, 3)}, found {found}{hint}"
            )
        if self._card.jpeg_quality:
            frames = decode_images(encode_jpegs(frames, self._card.jpeg_quality), camera)
        resized = np.empty((count, *self._config.size, 3), np.float32)
        crop_and_resize(list(frames), self._config.crop, _CENTRE, resized)
        return resized


def _index_of(task: str, tasks: list[str], *, stands_in: bool) -> int:
    """Find the task. If `stands_in`, the first serves where the data could not have named it."""
    if task in tasks:
        return tasks.index(task)
    known = TASKS.find(task)
    if stands_in and ((known and not known.has_expert) or not task or not TASKS.find(tasks[0])):
        return 0
    raise UsageError(f"the policy was not trained on {task}, only on {tasks}")
