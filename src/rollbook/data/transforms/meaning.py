"""Find what a dataset's actions mean, where its features do not say."""

import re
from itertools import islice

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import UsageError
from rollbook.core.feature import ActionMeaning, non_camera_observations
from rollbook.core.registry import TASKS
from rollbook.data.quality.channels import WIDEST_FIELD

EPISODES_READ = 20
_CLOSE_CORRELATION = 0.8
_LEAST_STEPS = 8  # with fewer, some column correlates by chance
_BY_NAME: dict[ActionMeaning, str] = {
    "other": r"grip|finger|terminate",
    "change": r"delta|(?<![a-z])d_?([xyz]|r[xyz]|roll|pitch|yaw)(?![a-z])",
    "velocity": r"(?<![a-z])vel|twist|speed",
    "torque": r"torque|effort|force",
}


def action_meaning(dataset: Dataset) -> tuple[ActionMeaning, ...] | None:
    """Give each dimension's meaning: from its task, from its name, or from how the state follows.

    The result is None unless some dimension turns out to be a change, a velocity or a torque. If
    some are changes and others stay unclear, it raises a `UsageError`.
    """
    if (action := dataset.features.get("action")) is None:
        return None
    episodes = list(islice(dataset.lazy_episodes(cameras=()), EPISODES_READ))
    task = TASKS.find(episodes[0].task)
    stated = task.features.get("action") if task else None
    if stated and stated.meaning and stated.shape == action.shape:
        return stated.meaning
    if action.dtype.kind != "f":
        return None
    actions, states, changes = _tables(episodes)
    names = action.names if len(action.names or ()) == actions.shape[1] else None
    found = [
        _from_name(names[place] if names else "")
        or _from_data(column, states, changes, dataset.fps)
        for place, column in enumerate(actions.T)
    ]
    if "change" in found and None in found:
        changing, unclear = (
            [place for place, meaning in enumerate(found) if meaning == wanted]
            for wanted in ("change", None)
        )
        raise UsageError(
            f"resample: in {dataset.path}, the action's dimensions {changing} are changes, which "
            f"must add up, and what {unclear} are is not known. Give `actions: sum`, and list "
            "those that must not add up, such as a gripper, under `absolute`"
        )
    if set(found) <= {None, "place", "other"}:
        return None
    return tuple(meaning or "other" for meaning in found)


def _from_name(name: str) -> ActionMeaning | None:
    fitting = (meaning for meaning, words in _BY_NAME.items() if re.search(words, name.lower()))
    return next(fitting, None)


def _tables(episodes: list[Episode]) -> tuple[Array, Array, Array]:
    """Give the actions (N, A), the states that they were chosen in (N, S), and their changes."""
    actions, changes = [], []
    states: list[Array] = []
    for episode in episodes:
        parts = [
            rows.reshape(len(rows), -1)
            for _, rows in sorted(non_camera_observations(episode).items())
        ]
        parts = [rows for rows in parts if rows.shape[1] <= WIDEST_FIELD]
        state = np.hstack([np.zeros((episode.rows, 0)), *parts])
        if not states or state.shape[1] == states[0].shape[1]:
            actions.append(episode.action.reshape(len(episode), -1)[: len(state) - 1])
            states.append(state[:-1])
            changes.append(np.diff(state, axis=0))
    first, second, third = (
        np.nan_to_num(np.concatenate(rows).astype(float), posinf=0, neginf=0)
        for rows in (actions, states, changes)
    )
    return first, second, third


def _from_data(
    action: Array, states: Array, changes: Array, fps: float | None
) -> ActionMeaning | None:
    """Judge one dimension of the action, (N,), by the columns of the states and their changes."""
    if not action.any() or not states.size:
        return "other"

    def is_among(columns: Array) -> bool:
        misses = np.abs(columns - action[:, None]).mean(axis=0)
        return bool(misses.min() <= 0.02 * np.abs(action).mean())

    if is_among(changes):
        return "change"
    if fps and is_among(changes * fps):
        return "velocity"
    if len(np.unique(action)) <= 2:  # a switch, such as a gripper's
        return "other"
    if len(action) < _LEAST_STEPS:
        return None
    as_change, as_place = (_best_correlation(action, columns) for columns in (changes, states))
    # An observation may itself be a velocity or the last action, so a near tie goes to the change.
    if as_change >= _CLOSE_CORRELATION and as_change >= as_place - 0.1:
        follows = np.abs(states + changes - action[:, None]).mean(axis=0).min()
        return "place" if follows < 0.5 * action.std() and as_place > as_change else "change"
    return "place" if as_place >= _CLOSE_CORRELATION else None


def _best_correlation(values: Array, columns: Array) -> float:
    values, columns = values - values.mean(), columns - columns.mean(axis=0)
    lengths = np.linalg.norm(values) * np.linalg.norm(columns, axis=0)
    return float((np.abs(values @ columns) / np.maximum(lengths, 1e-30)).max())
