"""Any of rollbook's tasks as a Gymnasium environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from rollbook.core.episode import Array, Frames
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.feature import PER_ACTION, Feature
from rollbook.core.registry import TASKS
from rollbook.core.task import Observation, Simulator
from rollbook.rendering.config import MAIN_CAMERA, RenderConfig
from rollbook.sim.cameras import Cameras


def make_env(
    task: str,
    cameras: str | Sequence[str] = (),
    size: int | tuple[int, int] = 256,
    *,
    render_mode: str | None = None,
    render: RenderConfig | None = None,
    **options: Any,
) -> gymnasium.Env[Observation, Any]:
    """Make a task's environment, whose observations are a dictionary of arrays.

    An episode ends at its first success, and `info["is_success"]` tells whether it had one.

    Args:
        task: The name of a task of any suite.
        cameras: The cameras whose upright pictures, (H, W, 3), join the observations.
        size: The side of the pictures, or their height and width.
        render_mode: With `rgb_array`, `render()` gives the first camera's or the main picture.
        render: Further settings of the pictures, such as depth or a look.
        options: For the task's simulator. robosuite's take its own, such as `robots="Sawyer"`.

    """
    if render_mode not in (None, *TaskEnv.metadata["render_modes"]):
        raise unknown_name("render_mode", render_mode, TaskEnv.metadata["render_modes"])
    settings = {"cameras": cameras, "size": size}
    view = RenderConfig.parse(settings | (render.model_dump(exclude_unset=True) if render else {}))
    try:
        simulator = TASKS.get(task).make(**options)
    except TypeError as error:
        if not options:
            raise
        raise UsageError(f"{task} does not take the options {shorten(options)}") from error
    return TaskEnv(simulator, view, render_mode)


class TaskEnv(gymnasium.Env[Observation, Any]):
    """A simulator with its cameras. `make_env` makes one."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012 - as Gymnasium declares it

    def __init__(self, simulator: Simulator, view: RenderConfig, render_mode: str | None) -> None:
        self.simulator, self.render_mode, self._task = (
            simulator,
            render_mode,
            TASKS.get(simulator.task),
        )
        self.metadata = self.metadata | {"render_fps": simulator.fps}
        self.instruction = next(iter(self._task.instructions), "")
        self._view, self._seed, self._is_running = view, 0, False
        self._cameras = Cameras(simulator, view) if view.cameras else None
        self._viewer: Cameras | None = None
        fields = {**simulator.features, **(self._cameras.fields if self._cameras else {})}
        self._latest = self._observed(simulator.reset(0), draws=False)  # some sizes show only now
        self.observation_space: Any = gymnasium.spaces.Dict(
            {
                name: _box(feature, np.shape(self._latest[name]) if name in self._latest else None)
                for name, feature in fields.items()
                if name not in PER_ACTION
            }
        )
        self.action_space = _action_space(simulator)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Go to the start of `seed`, or a new one. LIBERO takes the option `init_state`."""
        super().reset(seed=seed)
        self._seed = int(self.np_random.integers(2**self._task.seed_bits)) if seed is None else seed
        simulator, self._is_running = self.simulator, True
        first = simulator.reset_with(seed, options) if options else simulator.reset(self._seed)
        return self._observed(first), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Execute one action. One that is out of bounds is clipped."""
        if not self._is_running:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        wanted = self.simulator.features["action"]
        flat = np.asarray(action, wanted.dtype).reshape(-1)
        if flat.shape != wanted.shape or not np.isfinite(flat).all():
            raise UsageError(
                f"the action is {shorten(action)}; expected finite {self.action_space}"
            )
        outcome = self.simulator.step(self.simulator.clip(flat))
        is_cut = not outcome.success if outcome.truncated is None else outcome.truncated
        info = {} if outcome.success is None else {"is_success": bool(outcome.success)}
        ends = bool(outcome.is_over and not is_cut), bool(outcome.is_over and is_cut)
        return self._observed(outcome.observation), float(outcome.reward), *ends, info

    def render(self) -> Any:
        """Give the picture of the first camera, or of the task's main one."""
        if self.render_mode is None:
            return None
        shown: list[Frames] = [self._latest[n] for n in self.observation_cameras]
        if shown:
            return shown[0].copy()
        view = RenderConfig(cameras=(MAIN_CAMERA,), size=self._view.size)
        self._viewer = self._viewer or Cameras(self.simulator, view)
        return next(iter(self._pictures(self._viewer).values()))

    @property
    def observation_cameras(self) -> list[str]:
        """The names of the pictures among the observations, those that rollbook draws first."""
        fields = {**(self._cameras.fields if self._cameras else {}), **self.simulator.features}
        return [name for name, feature in fields.items() if feature.kind == "image"]

    def close(self) -> None:
        """Free the simulator and the renderers."""
        for part in (self._cameras, self._viewer, self.simulator):
            if part:
                part.close()

    def _observed(self, observation: Observation, *, draws: bool = True) -> Observation:
        pictures = self._pictures(self._cameras) if self._cameras and draws else {}
        self._latest = {**observation, **pictures}
        return {name: np.array(values) for name, values in self._latest.items()}

    def _pictures(self, cameras: Cameras) -> dict[str, Array]:
        drawn = cameras.draw([cameras.shoot(self.simulator, self._seed, self.instruction)])
        return {name: np.ascontiguousarray(rows[0]) for name, rows in drawn.items()}


def _box(feature: Feature, shape: tuple[int, ...] | None) -> gymnasium.spaces.Box:
    """Give a space that holds any value of a field's type."""
    kind, shape = feature.dtype.kind, feature.shape if shape is None else shape
    if kind in "iu":
        limits = np.iinfo(feature.dtype)
        return gymnasium.spaces.Box(limits.min, limits.max, shape, feature.dtype.type)
    low, high = (0, 1) if kind == "b" else (-np.inf, np.inf)
    return gymnasium.spaces.Box(low, high, shape, feature.dtype.type)


def _action_space(simulator: Simulator) -> gymnasium.Space[Any]:
    action = simulator.features["action"]
    shape = action.shape if simulator.action_shape is None else simulator.action_shape
    low, high = (
        np.broadcast_to(bounds or endless, action.shape).reshape(shape)
        for bounds, endless in ((action.low, -np.inf), (action.high, np.inf))
    )
    if not simulator.is_discrete:
        return gymnasium.spaces.Box(
            low.astype(action.dtype), high.astype(action.dtype), dtype=action.dtype.type
        )
    counts, first = (high - low + 1).astype(np.int64), low.astype(np.int64)
    if counts.size == 1:
        return gymnasium.spaces.Discrete(counts.item(), start=first.item())
    return gymnasium.spaces.MultiDiscrete(counts, start=first)
