"""Prove an episode by simulating it again from its seed and actions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.envs.metaworld.simulator import Simulator
from rollbook.validation.findings import Finding


class _Pair(NamedTuple):
    step: int
    field: str
    stored: ArrayLike | None
    simulated: ArrayLike


def check_resimulation(
    episode: Episode, index: int, simulator: Simulator, tolerance: float
) -> Iterator[Finding]:
    """Find the first step and field where the store and the simulator disagree."""
    try:
        for pair in _pairs(episode, simulator):
            if difference := _difference(pair, tolerance):
                yield Finding("resimulation", "error", difference, index, pair.step, pair.field)
                return
    except DataError as error:
        yield Finding("resimulation", "error", str(error), index)


def _pairs(episode: Episode, simulator: Simulator) -> Iterator[_Pair]:
    """Yield each stored value beside the simulator's, in the order in which they arise."""
    observation = simulator.reset(episode.seed or 0)
    yield _Pair(0, "rand_vec", episode.rand_vec, simulator.rand_vec)
    for key, values in observation.items():
        yield _Pair(0, key, episode.observations[key][0], values)
    for step, action in enumerate(episode.action):
        expert_action = simulator.expert_action()
        if not episode.noisy:
            # The physics alone would miss a change to an action that pushes against a limit.
            yield _Pair(step, "action", action, expert_action)
        yield _Pair(step, "expert_action", episode.per_action["expert_action"][step], expert_action)
        if not np.isfinite(action).all():
            raise DataError(f"the action of step {step} is not finite and cannot be simulated")
        observation, reward, success = simulator.step(action)
        for key, values in observation.items():
            yield _Pair(step + 1, key, episode.observations[key][step + 1], values)
        yield _Pair(step, "reward", episode.per_action["reward"][step], np.float32(reward))
        yield _Pair(step, "success", episode.success and step == len(episode) - 1, success)


def _difference(pair: _Pair, tolerance: float) -> str | None:
    stored, simulated = np.asarray(pair.stored), np.asarray(pair.simulated)
    if stored.tobytes() == simulated.tobytes():
        return None
    if stored.shape != simulated.shape:
        return f"{pair.field} has {stored.size} values, and the simulator gives {simulated.size}"
    close = np.isclose(simulated, stored, rtol=tolerance, atol=tolerance)
    if stored.dtype != bool and close.all():
        return None
    column = int(close.argmin())
    name = f"{pair.field}[{column}]" if stored.ndim else pair.field
    return (
        f"{name} is stored as {stored.flat[column]!s}, "
        f"and simulating again gives {simulated.flat[column]!s}"
    )
