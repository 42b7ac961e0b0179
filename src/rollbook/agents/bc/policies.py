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
from rollbook.envs.metaworld.catalogue import ROBOT, STATE_WIDTH
from rollbook.rendering.config import RenderConfig

_CENTRE = (0.5, 0.5)


class StatePolicy:
    """A `Policy` that reads the observation `state`."""

    def __init__(self, network: StateNetwork, card: BcCard) -> None:
        self.tasks = card.tasks
        self._network, self._device = network.eval(), network.stem.weight.device
        self._task = 0 if len(self.tasks) == 1 else None

    def reset(self, task: str) -> None:
        """Choose the task to act on."""
        self._task = _index_of(task, self.tasks)

    def act(self, observations: Mapping[str, Array]) -> Floats:
        """Map `observations["state"]`, (B, 39), to actions (B, 4)."""
        if self._task is None:
            raise UsageError("call reset(task) before act: the policy knows several tasks")
        state = torch.tensor(_state(observations, STATE_WIDTH), device=self._device)
        with torch.inference_mode(), repeatable():
            action = self._network(
                state, torch.full((len(state),), self._task, device=self._device)
            )
        clipped: Floats = action.clamp(-1, 1).cpu().numpy()
        return clipped


class PixelPolicy:
    """A `Policy` that looks every few steps, and acts from its last chunk in between."""

    def __init__(self, network: PixelNetwork, card: BcCard, reader: Reader) -> None:
        self.tasks, self.view = card.tasks, card.view or RenderConfig()
        self.terminate: Floats = np.zeros(0, np.float32)  # (B,), how sure its last look was
        self._network, self._device = network.eval(), network.stem.weight.device
        self._card, self._reader = card, reader
        self._config = card.config.pixels or PixelConfig()
        self._windows: deque[list[Floats]] = deque(maxlen=self._config.window)
        self._planned: deque[Floats] = deque()
        self._task = self.tasks[0] if len(self.tasks) == 1 else None

    def reset(self, task: str) -> None:
        """Forget the frames and the chunk. The task only matters if no instruction is given."""
        self._task = self.tasks[_index_of(task, self.tasks)]
        self._windows.clear()
        self._planned.clear()

    def act(self, observations: Mapping[str, Array]) -> Floats:
        """Map frames, `instruction` and the first 4 columns of `state` to actions (B, 4)."""
        robot = _state(observations, ROBOT.stop)[:, ROBOT]
        if self._windows and len(robot) != len(self._windows[0][0]):
            raise UsageError("the number of episodes changed; call reset(task) first")
        if not self._planned:
            self._look(observations, robot)
        return self._planned.popleft()

    def _look(self, observations: Mapping[str, Array], robot: Floats) -> None:
        frames = [
            self._as_in_training(observations, name, len(robot)) for name in self.view.cameras
        ]
        text = self._reader(self._texts(observations, len(robot))).to(self._device)
        self._windows.extend([frames] * (1 if self._windows else self._config.window))
        windows = [np.stack(camera, axis=1) for camera in zip(*self._windows, strict=True)]
        with torch.inference_mode(), repeatable():
            state, *images = (torch.tensor(each, device=self._device) for each in (robot, *windows))
            prediction = self._network(images, state, text)
        self.terminate = prediction.terminate.sigmoid().cpu().numpy()
        chunk = prediction.actions.clamp(-1, 1).cpu().numpy()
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
        from rollbook.loaders.resize import crop_and_resize  # a state policy need not load numba

        wanted = (count, *self.view.size, 3)
        frames = np.ascontiguousarray(observations[camera]) if camera in observations else None
        if frames is None or frames.shape != wanted or frames.dtype != np.uint8:
            found = "nothing" if frames is None else f"{frames.dtype} {frames.shape}"
            raise UsageError(
                f"the policy trained on {self.view.orientation} frames from {camera}: "
                f"expected uint8 {wanted}, found {found}"
            )
        if self._card.jpeg_quality:
            frames = decode_images(encode_jpegs(frames, self._card.jpeg_quality), camera)
        resized = np.empty((count, *self._config.size, 3), np.float32)
        crop_and_resize(list(frames), self._config.crop, _CENTRE, resized)
        return resized


def _index_of(task: str, tasks: list[str]) -> int:
    if task not in tasks:
        raise UsageError(f"the policy was not trained on {task}, only on {tasks}")
    return tasks.index(task)


def _state(observations: Mapping[str, Array], width: int) -> Floats:
    state = np.asarray(observations.get("state", ()), np.float32)
    if state.ndim != 2 or state.shape[1] not in (width, STATE_WIDTH):
        raise UsageError(f"the policy reads `state` as (B, {width}), found {state.shape}")
    return state
