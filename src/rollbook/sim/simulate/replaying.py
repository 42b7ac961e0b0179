"""Simulate one recorded demonstration, and measure how its actions fit its states."""

from typing import Any, NamedTuple

import numpy as np

from rollbook.core.episode import SCENE, STATES, VISITS_STATES, Array, Episode, Start
from rollbook.core.errors import DataError
from rollbook.core.recording import Recording, RecordingSimulator
from rollbook.core.task import MAX_STEPS, Transition
from rollbook.sim.rollout import replay_actions, visit_states

LEAVES_AT = 0.01  # metres or radians, of any joint: from here on a replay has left its recording
# Played for one step from each recorded state, actions may miss these shares of the recorded motion
# of the hands, their turning and the grippers. People's own actions miss the hands' motion by
# under 1%, and actions that come one step late by 25% or more. The rest has more room, since
# controllers remember goals that no state holds, and fingers yield to contacts.
MOST_ERROR = (0.05, 0.5, 2.0)
_LEAST_MOTION = (0.3, 2.0, 0.05)  # what an episode counts as having, for a share to mean anything


class Replay(NamedTuple):
    """One demonstration's row of the replay report."""

    steps: int
    recording_succeeds: bool  # in any of its recorded states
    replay_succeeds: bool  # when its actions are played from the first state
    drift: float  # the farthest that any joint then gets from its recording
    leaves_at_step: int | None
    mismatch_at_step: int | None  # from where its actions do not belong to its states, if so


def replay_recording(
    simulator: RecordingSimulator, recording: Recording, actions: Array, *, visits_states: bool
) -> tuple[Episode, Replay]:
    """Give the episode, at its recorded states or as its actions play out, and its measures."""
    _check_actions(actions, simulator)
    start, states = Start(None, recording.states[0], recording.scene), recording.states
    played, reached = [], []
    for outcome in replay_actions(simulator, start, actions):
        played.append(outcome)
        reached.append(simulator.recorded_state())
    visited = list(visit_states(simulator, start, states, actions[: len(states) - 1]))
    if len(states) == len(actions):  # the file lacks the state that its last action led to
        simulator.step(actions[-1])
        states = np.vstack([states, simulator.recorded_state()])
        visited = list(visit_states(simulator, start, states, actions))
    gaps = np.array([gap.joints for gap in map(simulator.distance, reached, recording.states)])
    has_left = gaps > LEAVES_AT
    measures = Replay(
        len(actions),
        bool(visited[-1].success),
        bool(played[-1].success),
        float(f"{gaps.max():.3g}"),
        int(has_left.argmax()) if has_left.any() else None,
        _mismatch(simulator, start, recording.states, actions) if has_left[1:].any() else None,
    )
    kept = (visited, states) if visits_states else (played, np.array(reached))
    metadata = {**simulator.metadata, SCENE: recording.scene, VISITS_STATES: visits_states}
    return _episode(*kept, actions, metadata), measures


def _check_actions(actions: Array, simulator: RecordingSimulator) -> None:
    if not 0 < len(actions) <= MAX_STEPS:
        raise DataError(f"it has {len(actions)} steps; expected 1 to {MAX_STEPS}")
    if actions.shape[1:] != (wanted := simulator.features["action"].shape):
        raise DataError(
            f"an action has the shape {actions.shape[1:]}, and with the recorded robots and "
            f"controllers {simulator.task} takes {wanted}"
        )
    if not (is_finite := np.isfinite(actions).all(axis=1)).all():
        raise DataError(f"the action of step {is_finite.argmin()} is not finite")


def _mismatch(
    simulator: RecordingSimulator, start: Start, states: Array, actions: Array
) -> int | None:
    """Play each action from its own recorded state, where no earlier error can have built up.

    If the actions do not explain the recorded motion, give the first step that is far off.
    """
    simulator.begin(start)
    errors, motions = [], []
    for action, before, after in zip(actions, states, states[1:], strict=False):
        simulator.step(action)
        errors.append(simulator.distance(simulator.recorded_state(), after)[1:])
        motions.append(simulator.distance(before, after)[1:])
        simulator.visit(after)
    errors[0] = (0, 0, 0)  # the first step depends on how the recording was started
    allowed = np.sum(motions, axis=0).clip(min=_LEAST_MOTION) * MOST_ERROR
    if not (is_off := np.sum(errors, axis=0) > allowed).any():
        return None
    sizes = np.array(errors)[:, is_off.argmax()]
    return int((sizes >= sizes.mean()).argmax())


def _episode(
    outcomes: list[Transition], states: Array, actions: Array, metadata: dict[str, Any]
) -> Episode:
    rows = [outcome.observation for outcome in outcomes]
    return Episode(
        observations={name: np.array([row[name] for row in rows]) for name in rows[0]},
        action=actions,
        reward=np.array([outcome.reward for outcome in outcomes[1:]], np.float32),
        success=bool(outcomes[-1].success),
        metadata=metadata,
        extras={STATES: states},
    )
