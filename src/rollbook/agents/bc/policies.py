"""Trained networks as policies."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping

import numpy as np
import torch

from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.config import PixelConfig
from rollbook.agents.bc.examples import cloud_of
from rollbook.agents.bc.language import Reader
from rollbook.agents.bc.pixel_network import PixelNetwork
from rollbook.agents.bc.spaces import TaskSpaces
from rollbook.agents.bc.state_network import StateNetwork
from rollbook.agents.compute import repeatable
from rollbook.core.episode import Array, Floats
from rollbook.core.errors import UsageError
from rollbook.core.registry import PROTOCOLS, TASKS
from rollbook.data.images import decode_images, encode_jpegs

_CENTRE = (0.5, 0.5)


class _Planner(ABC):
    """What both policies share: a window of observations, and the actions left of a chunk."""

    def __init__(self, network: StateNetwork | PixelNetwork, card: BcCard) -> None:
        self.tasks, self._card, self._timing = card.tasks, card, card.config.timing
        self._network, self._device = network.eval(), network.stem.weight.device
        self._window: deque[list[Array]] = deque(maxlen=self._timing.window)
        self._planned: deque[Floats] = deque()
        self._task, self._predictions = 0 if len(self.tasks) == 1 else None, 0

    @abstractmethod
    def act(self, observations: Mapping[str, Array]) -> Floats:
        """Give this step's actions, (B, A), and predict a chunk if none are left."""

    def act_ahead(self, observations: Mapping[str, Array]) -> Floats:
        """Predict a chunk now, and give all of it, (B, K, A)."""
        self._planned.clear()
        self.act(observations)
        return self._chunk

    def _begin(self, task: int) -> None:
        self._task, self._predictions = task, 0
        self._window.clear()
        self._planned.clear()

    def _check_count(self, count: int) -> None:
        if self._window and count != len(self._window[0][0]):
            raise UsageError("the number of episodes changed; call reset(task) first")

    def _see(self, latest: list[Array]) -> list[torch.Tensor]:
        """Add to the window, and give each of its parts as (B, window, ...)."""
        self._window.extend([latest] * (1 if self._window else self._timing.window))
        stacked = (np.stack(part, axis=1) for part in zip(*self._window, strict=True))
        return [torch.from_numpy(array).to(self._device) for array in stacked]

    def _plan(
        self, given: torch.Tensor, observations: Mapping[str, Array], spaces: TaskSpaces
    ) -> None:
        chunks = self._network.head.actions(given, self._card.seed, self._predictions).cpu().numpy()
        self._predictions = self._predictions + 1
        if part := self._card.config.relative_to:
            chunks = chunks + spaces.origin(observations, part, chunks.shape[2])[:, None]
        self._chunk = spaces.actions(chunks)
        self._planned.extend(self._chunk.swapaxes(0, 1)[: self._timing.execute])


class StatePolicy(_Planner):
    """A `Policy` that reads the observations that it trained on, without pictures."""

    def reset(self, task: str) -> None:
        """Choose the task to act on, and forget the steps so far."""
        self._begin(_index_of(task, self.tasks, stands_in=len(self.tasks) == 1))

    def act(self, observations: Mapping[str, Array]) -> Floats:
        """Map observations, each (B, ...), to actions (B, A)."""
        if self._task is None:
            raise UsageError("call reset(task) before act: the policy knows several tasks")
        spaces = self._card.spaces[self.tasks[self._task]]
        inputs = spaces.inputs(observations, self._card.widths[0])
        if self._timing.window > 1 or self._planned:
            self._check_count(len(inputs))
        (windows,) = self._see([inputs])
        if not self._planned:
            with torch.inference_mode(), repeatable():
                task = torch.full((len(inputs),), self._task, device=self._device)
                self._plan(self._network(windows, task), observations, spaces)
        return self._planned.popleft()


class PixelPolicy(_Planner):
    """A `Policy` that looks at frames or at a point cloud every few steps."""

    def __init__(self, network: PixelNetwork, card: BcCard, reader: Reader) -> None:
        super().__init__(network, card)
        self.view, self._reader = card.view, reader
        self.terminate: Floats = np.zeros(0, np.float32)  # (B,), the chance that the task is done
        self._spaces = card.spaces[card.tasks[0]]
        self._config = card.config.pixels or PixelConfig()

    def reset(self, task: str) -> None:
        """Forget the frames and the chunk. The task only matters if no instruction is given."""
        self._begin(_index_of(task, self.tasks, stands_in=True))

    def act(self, observations: Mapping[str, Array]) -> Floats:
        """Map frames, `instruction` and any columns of `state` that are the robot's to (B, A)."""
        robot = self._robot(observations)
        self._check_count(len(robot))
        if not self._planned:
            self._look(observations, robot)
        return self._planned.popleft()

    def _robot(self, observations: Mapping[str, Array]) -> Floats:
        if self._card.reads_whole_observations:
            return self._spaces.inputs(observations, 0)
        if not self._card.state_columns:
            cameras = self._card.cameras  # the last resort, since asking for frames draws them
            key = next((k for k in observations if k not in (*cameras, "instruction")), cameras[0])
            return np.zeros((len(observations.get(key, ())), 0), np.float32)
        state = np.asarray(observations.get("state", ()), np.float32)
        width = self._card.robot_width
        if state.ndim != 2 or state.shape[1] not in (width, self._spaces.observations[0][1]):
            raise UsageError(f"the policy reads `state` as (B, {width}), found {state.shape}")
        return state[:, :width]

    def _look(self, observations: Mapping[str, Array], robot: Floats) -> None:
        card, count = self._card, len(robot)
        seen = [
            cloud_of(observations.get(name, np.empty(0)), card)
            if card.config.points
            else self._as_in_training(observations, name, count)
            for name in card.cameras
        ]
        text = self._reader(self._texts(observations, count)).to(self._device)
        with torch.inference_mode(), repeatable():
            prediction = self._network(
                self._see(seen), torch.tensor(robot, device=self._device), text
            )
            self.terminate = prediction.terminate.sigmoid().cpu().numpy()
            self._plan(prediction.given, observations, self._spaces)

    def _texts(self, observations: Mapping[str, Array], count: int) -> list[str]:
        if "instruction" in observations:
            texts: list[str] = np.ravel(observations["instruction"]).tolist()
        elif self._task is not None:
            texts = self._card.instructions[self.tasks[self._task]][:1]
        else:
            raise UsageError("give the observation `instruction`, or call reset(task) before act")
        if len(texts) not in (1, count) or not all(isinstance(text, str) for text in texts):
            raise UsageError(f"instruction must be one text, or one for each of {count} episodes")
        return texts * (count // len(texts))

    def _as_in_training(self, observations: Mapping[str, Array], camera: str, count: int) -> Floats:
        # Here, since a state policy need not load numba.
        from rollbook.data.loading.resize import crop_and_resize

        frames = np.ascontiguousarray(observations[camera]) if camera in observations else None
        given = ("H", "W") if frames is None else frames.shape[1:3]
        size = self._card.frame_sizes.get(camera) or (
            self.view.size_of(camera) if self.view else given
        )
        if frames is None or frames.shape != (count, *size, 3) or frames.dtype != np.uint8:
            found = "nothing" if frames is None else f"{frames.dtype} {frames.shape}"
            hint = "" if self.view else "; in a simulator, `evaluate.render` says how to draw them"
            raise UsageError(
                f"the policy trained on {f'{self.view.orientation} ' if self.view else ''}frames "
                f"from {camera}: expected uint8 {(count, *size, 3)}, found {found}{hint}"
            )
        if self._card.jpeg_quality and camera not in self._card.lossless_cameras:
            frames = decode_images(encode_jpegs(frames, self._card.jpeg_quality), camera)
        resized = np.empty((count, *self._config.size, 3), np.float32)
        crop_and_resize(list(frames), self._config.crop, _CENTRE, resized)
        return resized


def _index_of(task: str, tasks: list[str], *, stands_in: bool) -> int:
    """Find the task. If `stands_in`, the first serves where the data could not have named it."""
    if task in tasks:
        return tasks.index(task)
    known = TASKS.find(task)
    # A benchmark may well score a policy on tasks that it has not trained on.
    is_in_benchmark = any(task in protocol.tasks for protocol in PROTOCOLS.all().values())
    is_variant = is_in_benchmark or (known and not known.has_expert)
    if stands_in and (is_variant or not task or not TASKS.find(tasks[0])):
        return 0
    raise UsageError(f"the policy was not trained on {task}, only on {tasks}")
