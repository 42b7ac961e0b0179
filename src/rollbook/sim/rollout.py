"""The loop that collection, re-simulation, rendering, recording and evaluation all go through."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from rollbook.core.episode import STATES, VISITS_STATES, Array, Episode, Floats, Start
from rollbook.core.recording import RecordingSimulator
from rollbook.core.task import Observation, Simulator, Transition

# Given the step, each episode's latest observation and the rows still running: an action for each.
Act = Callable[[int, Sequence[Observation], Sequence[int]], Sequence[Floats] | Array]


class RolloutStep(NamedTuple):
    """One action in one episode of a batch, and what followed."""

    row: int
    number: int  # the action's index in its episode
    action: Floats
    outcome: Transition


def rollout(
    simulators: Sequence[Simulator],
    starts: Sequence[Observation],
    act: Act,
    max_steps: int | None = None,
) -> Iterator[RolloutStep]:
    """Play from the `starts` that the simulators were reset to, side by side, to each one's end.

    A finished episode keeps its row and its last observation. While the caller holds a step, its
    simulator is in the state that the step led to.
    """
    latest, running = list(starts), list(range(len(starts)))
    for number in count() if max_steps is None else range(max_steps):
        actions = act(number, latest, running)
        for row in running.copy():
            outcome = simulators[row].step(actions[row])
            latest[row] = outcome.observation
            if outcome.is_over:
                running.remove(row)
            yield RolloutStep(row, number, actions[row], outcome)
        if not running:
            return


def replay_actions(simulator: Simulator, start: Start, actions: Array) -> Iterator[Transition]:
    """Yield the start, then what follows each of `actions`, (T, A), until the episode is over."""
    first = simulator.begin(start)
    yield Transition(first, 0.0, None, False)
    for step in rollout([simulator], [first], lambda t, *_: actions[t : t + 1], len(actions)):
        yield step.outcome


def visit_states(
    simulator: RecordingSimulator, start: Start, states: Array, actions: Array
) -> Iterator[Transition]:
    """Yield the start, then each later one of the recorded `states`, which `actions` led to."""
    yield Transition(simulator.begin(start), 0.0, None, False)
    for step, action in enumerate(actions, 1):
        yield (
            simulator.visit(states[step], action) if step < len(states) else simulator.step(action)
        )


def replay_episode(simulator: Simulator, episode: Episode) -> Iterator[Transition]:
    """Yield each row of a stored episode, reached in the way in which it was made."""
    start = episode.start or Start()
    if isinstance(simulator, RecordingSimulator) and episode.metadata.get(VISITS_STATES):
        return visit_states(simulator, start, episode.extras[STATES], episode.action)
    return replay_actions(simulator, start, episode.action)
