"""The moments of a stored episode, ready to be drawn."""

from collections.abc import Iterator

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError
from rollbook.core.task import Observation, Simulator
from rollbook.core.task_lookup import layout_of
from rollbook.sim.cameras import Cameras, Shot
from rollbook.sim.resimulate import why_it_differs
from rollbook.sim.rollout import replay_actions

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
    """Yield those of `rows`, and refuse an episode that its seed and actions do not lead to.

    One that `is_proven` is not simulated past its start, if its observations tell enough.
    """
    # Where a layout says so, `state` shows all that a picture does. Speeds drift further.
    keys = ["state"] if layout_of(episode) else list(episode.observations)
    restores = simulator.restores and cameras.view.goal_marker != "upstream"
    outcomes = replay_actions(simulator, episode.seed or 0, episode.action)
    for step in range(rows.stop):
        stored: Observation = {key: each[step] for key, each in episode.observations.items()}
        if not (step and restores and is_proven):
            outcome = next(outcomes, None)
            if outcome is None or not all(
                _is_near(outcome.observation.get(key), stored[key]) for key in keys
            ):
                raise DataError(
                    f"{where}, step {step}: the seed and actions do not lead to the stored state, "
                    "so the frames would show something else; `rollbook validate` tells more"
                    + why_it_differs(episode.task, "state")
                )
        elif step in rows:
            simulator.restore(stored)
        if step in rows:
            yield cameras.shoot(simulator, episode.seed or 0, episode.instruction)


def _is_near(simulated: Array | None, stored: Array) -> bool:
    if simulated is None or simulated.shape != stored.shape:
        return False
    return bool(np.abs(simulated.astype(float) - stored).max() <= _MAX_DRIFT)
