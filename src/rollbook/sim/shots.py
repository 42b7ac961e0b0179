"""The moments of a stored episode, ready to be drawn."""

import zlib
from collections.abc import Collection, Iterator

import numpy as np

from rollbook.core.episode import Array, Episode, Start
from rollbook.core.errors import DataError
from rollbook.core.parts import is_scene_in_state
from rollbook.core.task import Observation, Simulator
from rollbook.sim.cameras import Cameras, Shot
from rollbook.sim.resimulate import why_it_differs
from rollbook.sim.rollout import replay_episode

# About a millimetre, under a pixel: frames from further off would not show the stored states.
_MAX_DRIFT = 1e-3


def shots_of(
    episode: Episode,
    rows: range,
    simulator: Simulator,
    cameras: Cameras,
    *,
    where: str,
    is_proven: bool,
) -> Iterator[Shot]:
    """Yield a shot for each of `rows`, and refuse an episode that its actions do not lead to.

    One that `is_proven` is only posed after its start, if the simulator can do that.
    """
    keys = visible_observations(episode.task, episode.observations)
    restores, start = simulator.can_restore(cameras.view.goal_marker), episode.start or Start()
    outcomes = replay_episode(simulator, episode)
    # Each episode gets a look of its own, also if it has no seed.
    has_only_state = start.seed is None and start.state is not None
    look_seed = zlib.crc32(np.asarray(start.state).tobytes()) if has_only_state else start.seed or 0
    for step in range(rows.stop):
        stored: Observation = {key: values[step] for key, values in episode.observations.items()}
        if not (step and restores and is_proven):
            outcome = next(outcomes, None)
            if outcome is None or not all(
                is_near(outcome.observation.get(key), stored[key]) for key in keys
            ):
                raise drift_error(where, step, episode.task)
        elif step in rows:
            simulator.restore(stored)
        if step in rows:
            yield cameras.shoot(simulator, look_seed, episode.instruction)


def visible_observations(task: str, names: Collection[str]) -> list[str]:
    """Pick the observations that show what a picture does. Others, like speeds, drift further."""
    return ["state"] if "state" in names and is_scene_in_state(task) else list(names)


def drift_error(where: str, step: int, task: str) -> DataError:
    """Make the error for an episode whose simulation leaves its stored observations."""
    return DataError(
        f"{where}, step {step}: the start and actions do not lead to the stored state, so the "
        "frames would show something else; `rollbook validate` tells more"
        + why_it_differs(task, "state")
    )


def is_near(simulated: Array | None, stored: Array) -> bool:
    """Tell whether a simulated observation is too close to the stored one for a picture to tell."""
    if simulated is None or simulated.shape != stored.shape:
        return False
    return bool(np.abs(simulated.astype(float) - stored).max() <= _MAX_DRIFT)
