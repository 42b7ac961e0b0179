"""The transform `spoil`, which plants the faults that the checks of quality look for."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import BeforeValidator, Field

from rollbook.core.episode import INITIAL_STATE, Array, Episode
from rollbook.core.errors import UsageError
from rollbook.core.identity import identity_of
from rollbook.core.parts import observation_features
from rollbook.core.seeding import generator
from rollbook.core.settings import as_list
from rollbook.data.quality.channels import ACTION, signal_fields
from rollbook.data.transforms.rows import take

Fault = Literal[
    "spike", "aborted", "dead_channel", "action_lag", "pause", "jerky_motion", "near_duplicate"
]
_Faults = Annotated[tuple[Fault, ...], BeforeValidator(as_list), Field(min_length=1)]
_FAULTS_WITHIN_AN_EPISODE = tuple(fault for fault in get_args(Fault) if fault != "near_duplicate")
PLANTED_FAULT = "planted_fault"  # in each episode's metadata: its fault, or an empty text
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # whose multiples spread evenly between 0 and 1
_Rng = np.random.Generator


def spoil(
    episode: Episode,
    share: Annotated[float, Field(gt=0, le=1)] = 1 / 3,
    faults: _Faults = _FAULTS_WITHIN_AN_EPISODE,
    seed: Annotated[int, Field(ge=0)] = 0,
) -> Episode:
    """Give a share of the episodes one fault each, to see what it costs and whether it is found.

    Args:
        episode: The episode to spoil or to spare.
        share: The share of episodes that get a fault.
        faults: The faults, which are dealt out evenly. `near_duplicate` only adds faint noise, so
            merge its result with the episodes that it was made from.
        seed: Decides which episodes get which fault, where, and how badly.

    """
    index = episode.provenance.index if episode.provenance else 0
    lot = (generator("spoil", seed).random() + index * _GOLDEN_RATIO) % 1 / share
    fault = faults[int(lot * len(faults))] if lot < 1 else ""
    metadata = {**episode.metadata, PLANTED_FAULT: fault}
    metadata.pop(INITIAL_STATE, None)  # from which a spoilt episode's actions lead elsewhere
    episode = replace(episode, metadata=metadata)
    if not fault:
        return episode
    if ACTION not in _float_fields(episode):
        raise UsageError("spoil: the data has no actions of floating-point numbers")
    return _with_true_history(
        _PLANT[fault](episode, generator("spoil", seed, identity_of(episode)))
    )


def _spike(episode: Episode, rng: _Rng) -> Episode:
    field, dimension = _pick_channel(episode, rng, with_action=False)
    rows = _rows_of(episode, field)
    size = rng.choice([-1, 1]) * rng.uniform(1, 4) * np.ptp(rows[:, dimension])
    rows[rng.integers(len(rows)), dimension] += size
    return _with_rows(episode, field, rows)


def _abort(episode: Episode, rng: _Rng) -> Episode:
    steps = max(round(len(episode) * rng.uniform(0.15, 0.5)), 1)
    return take(episode, np.arange(steps + episode.has_final))


def _kill_channel(episode: Episode, rng: _Rng) -> Episode:
    field, dimension = _pick_channel(episode, rng, with_action=True)
    rows = _rows_of(episode, field)
    rows[:, dimension] = 0
    return _with_rows(episode, field, rows)


def _shift_actions(episode: Episode, rng: _Rng) -> Episode:
    steps = np.arange(len(episode)) + rng.choice([-1, 1]) * rng.integers(3, 11)
    return _with_rows(episode, ACTION, _rows_of(episode, ACTION)[steps.clip(0, len(episode) - 1)])


def _pause(episode: Episode, rng: _Rng) -> Episode:
    """Repeat one row. Meanwhile, actions that are changes or velocities are 0."""
    first, length = rng.integers(len(episode)), max(round(len(episode) * rng.uniform(0.3, 0.8)), 20)
    paused = take(episode, np.sort(np.r_[: episode.rows, [first] * length]))
    actions = _rows_of(paused, ACTION)
    meanings = getattr(episode.features.get(ACTION), "meaning", None) or ()
    at_rest = [n for n, meaning in enumerate(meanings) if meaning in ("change", "velocity")]
    actions[first : first + length, at_rest] = 0
    extras = dict(paused.extras)
    if (times := episode.extras.get("timestamp")) is not None and len(times) > 1:
        period = (times[-1] - times[0]) / (len(times) - 1)
        steps = np.arange(len(extras["timestamp"])).reshape(-1, *[1] * (times.ndim - 1))
        extras["timestamp"] = (times[0] + steps * period).astype(times.dtype)
    return replace(_with_rows(paused, ACTION, actions), extras=extras)


def _add_noise(episode: Episode, rng: _Rng, size: float) -> Episode:
    """Add noise of `size` times each dimension's standard deviation in the episode."""
    for field in _float_fields(episode):
        rows = _rows_of(episode, field)
        noise = rng.normal(0, size, rows.shape) * rows.std(axis=0)
        episode = _with_rows(episode, field, rows + noise)
    return episode


_PLANT: dict[str, Callable[[Episode, _Rng], Episode]] = {
    "spike": _spike,
    "aborted": _abort,
    "dead_channel": _kill_channel,
    "action_lag": _shift_actions,
    "pause": _pause,
    "jerky_motion": lambda episode, rng: _add_noise(episode, rng, rng.uniform(0.1, 0.4)),
    "near_duplicate": lambda episode, rng: _add_noise(episode, rng, 0.001),
}


def _float_fields(episode: Episode) -> list[str]:
    stored = {**episode.observations, ACTION: episode.action}
    return [field for field in signal_fields(episode) if stored[field].dtype.kind == "f"]


def _pick_channel(episode: Episode, rng: _Rng, *, with_action: bool) -> tuple[str, int]:
    """Pick a dimension that moves: an observation's, or the action's if allowed or if none does."""
    features, moving = observation_features(episode), list[tuple[str, int]]()
    for field in _float_fields(episode):
        travel = np.ptp(_rows_of(episode, field), axis=0)
        travel[features[field].history_dimensions[1] if field in features else []] = 0
        if field != ACTION or with_action or not moving:
            moving += [(field, int(n)) for n in np.flatnonzero(travel > 0.1 * travel.max())]
    return moving[rng.integers(len(moving))] if moving else (ACTION, 0)


def _rows_of(episode: Episode, field: str) -> Array:
    rows = episode.action if field == ACTION else episode.observations[field]
    return np.array(rows, float).reshape(len(rows), -1)


def _with_rows(episode: Episode, field: str, rows: Array) -> Episode:
    """Put flat `rows` in a field's place. Actions stay in bounds, and replace the expert's."""
    if field != ACTION:
        old = episode.observations[field]
        changed = {field: rows.reshape(old.shape).astype(old.dtype)}
        return replace(episode, observations={**episode.observations, **changed})
    if (feature := episode.features.get(ACTION)) and feature.low and feature.high:
        rows = rows.clip(feature.low, feature.high)
    action = rows.reshape(episode.action.shape).astype(episode.action.dtype)
    expert = None if episode.expert_action is None else action
    return replace(episode, action=action, expert_action=expert)


def _with_true_history(episode: Episode) -> Episode:
    """Let the dimensions that repeat the step before do so again, as a recorder would have."""
    for field, feature in observation_features(episode).items():
        present, previous = feature.history_dimensions
        if present:
            rows = _rows_of(episode, field)
            rows[1:, previous] = rows[:-1, present]
            episode = _with_rows(episode, field, rows)
    return episode
