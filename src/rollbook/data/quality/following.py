"""Find which observation follows each dimension of the action, and by how many steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rollbook.core.episode import Array
from rollbook.data.quality.channels import ACTION, Channel
from rollbook.data.quality.series import quantile

MOST_LAG = 30  # steps, either way
LAGS = np.arange(-MOST_LAG, MOST_LAG + 1)
_USUAL_LAGS = (-2, -1, 0, 1, 2, 3, 5, 8)  # at which pairs are sought
_LEAST_CORRELATION, _GOOD_CORRELATION = 0.5, 0.75
_CLIP = 3.0  # times a channel's usual change, so that one jump does not decide a correlation

Taps = tuple[float, ...]  # the weights of a filter, from the earliest step to the latest
NO_FILTER = (1.0,)
# Smooth motion fits nearly as well at any lag, until each step has lost most of the one before.
# A noisy sensor fits at none, until some steps are averaged.
_SHARPEN, _AVERAGE = (-0.6, 1.0), (1 / 4,) * 4
FILTERS = ((-0.9, 1.0), _SHARPEN, NO_FILTER, _AVERAGE, (1 / 12,) * 12)


class Pair(NamedTuple):
    """A channel of the action, and the observed channel that it drives."""

    action: int
    observed: int
    is_place: bool  # the action is a place to go to. Otherwise it is a change to make
    rest: float  # the scaled action that asks for no change
    # What it asks for in a step and what happens are measured in these: their usual sizes, made
    # larger if they fit poorly so that they count for less. The first is negative if reversed.
    command_unit: float
    motion_unit: float


def find_pairs(tables: Sequence[Array], channels: Sequence[Channel], zero: Array) -> list[Pair]:
    """Pair each action with the observation whose changes fit it best, if any fits.

    `tables` are some episodes' scaled channels, (rows, C), in which a stored 0 is `zero`, (C,).
    """
    is_action = np.array([channel.field == ACTION for channel in channels])
    actions, observed = np.flatnonzero(is_action), np.flatnonzero(~is_action)
    if not (len(actions) and len(observed)):
        return []
    motions = np.concatenate([np.diff(table[:, observed], axis=0) for table in tables])
    as_places = np.concatenate([_changes(table[:, actions])[:-1] for table in tables])
    as_changes = np.concatenate([table[:-1, actions] - zero[actions] for table in tables])
    commands = np.hstack([as_places, as_changes])
    command_sizes, motion_sizes = _sizes(commands), _sizes(motions)
    commands, motions = commands / command_sizes, motions / motion_sizes
    sharp, fits = (_correlations(commands, motions, taps) for taps in (_SHARPEN, _AVERAGE))
    names = np.array([channel.name for channel in channels])
    is_namesake = (np.tile(names[actions], 2)[:, None] == names[observed]) & (names[observed] != "")
    merits = np.abs(sharp) + np.abs(fits) + is_namesake
    by_chance = 7 / len(motions) ** 0.5
    merits[np.abs(fits) < max(_LEAST_CORRELATION, by_chance)] = 0
    pairs = []
    while merits.any():
        command, motion = map(int, np.unravel_index(merits.argmax(), merits.shape))
        is_change, number = divmod(command, len(actions))
        merits[number :: len(actions)] = merits[:, motion] = 0
        action, fit = int(actions[number]), float(fits[command, motion])
        units = command_sizes[command] / (fit * abs(fit)), motion_sizes[motion] / fit**2
        pairs.append(Pair(action, int(observed[motion]), not is_change, zero[action], *units))
    return sorted(pairs)


def commands_and_motions(table: Array, pairs: Sequence[Pair]) -> tuple[Array, Array]:
    """Give what each pair's action asks for in each step, and what then happens, each (T, P)."""
    actions, observed, is_place, rest, command_unit, motion_unit = map(
        np.array, zip(*pairs, strict=True)
    )
    asked = np.where(is_place, _changes(table[:, actions]), table[:, actions] - rest)[:-1]
    commands, motions = asked / command_unit, np.diff(table[:, observed], axis=0) / motion_unit
    return commands.clip(-_CLIP, _CLIP), motions.clip(-_CLIP, _CLIP)


def choose_filter(tables: Sequence[Array], pairs: Sequence[Pair]) -> Taps:
    """Give the sharpest of `FILTERS` after which most episodes' motion fits their actions well."""
    if not pairs:
        return NO_FILTER
    signals, usual = [commands_and_motions(table, pairs) for table in tables], {}
    for taps in FILTERS:
        usual[taps] = quantile(np.array([fit_by_lag(*own, taps).max() for own in signals]), 0.25)
        if usual[taps] > _GOOD_CORRELATION:
            return taps
    return max(usual, key=lambda taps: float(usual[taps]))


def _filtered(rows: Array, taps: Taps) -> Array:
    if taps == NO_FILTER or len(rows) < 3 * len(taps):
        return rows
    count = len(rows) - len(taps) + 1
    return np.asarray(sum(weight * rows[n : n + count] for n, weight in enumerate(taps)))


def _without_outliers(rows: Array) -> Array:
    limit = _CLIP * np.sqrt(np.square(rows).mean(axis=0).max())
    return np.asarray(rows.clip(-limit, limit))


def fit_by_lag(commands: Array, motions: Array, taps: Taps) -> Array:
    """Correlate the commands with the motions that come each of `LAGS` steps later.

    A lag that leaves less than two thirds of the steps to compare gives -1.
    """
    commands, motions = (_without_outliers(_filtered(each, taps)) for each in (commands, motions))
    steps = len(commands)
    reach = min(MOST_LAG, steps // 3)
    padded = np.zeros((steps + 2 * reach, motions.shape[1]))
    padded[reach : reach + steps] = motions
    products = np.einsum("lpt,tp->l", sliding_window_view(padded, steps, axis=0), commands)
    lags = np.arange(-reach, reach + 1)
    early, late = (-lags).clip(min=0), lags.clip(min=0)
    asked, moved = (np.append(0, np.square(x).sum(axis=1).cumsum()) for x in (commands, motions))
    lengths = (asked[steps - late] - asked[early]) * (moved[steps - early] - moved[late])
    fits = np.full(len(LAGS), -1.0)
    fits[lags + MOST_LAG] = products / np.sqrt(lengths.clip(min=1e-12))
    return fits


def best_lags(fits: Array) -> Array:
    """Give the lag that fits best, to a fraction of a step, for each row of `fit_by_lag`.

    It is NaN where the motion follows the actions at no lag.
    """
    best = fits.argmax(axis=1)
    rows, inner = np.arange(len(fits)), best.clip(1, len(LAGS) - 2)
    before, top, after = (fits[rows, inner + offset] for offset in (-1, 0, 1))
    fraction = 0.5 * (after - before) / (2 * top - before - after).clip(min=1e-12)
    is_inside = (best == inner) & (np.minimum(before, after) > -1)
    lags = LAGS[best] + np.where(is_inside, fraction, 0)
    return np.where(fits[rows, best] >= _LEAST_CORRELATION, lags, np.nan)


def _changes(table: Array) -> Array:
    """Give each row less the one before. The first is 0."""
    return np.diff(table, axis=0, prepend=table[:1])


def _sizes(columns: Array) -> Array:
    """Give each column's root mean square, with its largest values held down."""
    sizes = np.abs(columns)
    limit = _CLIP * np.quantile(sizes, 0.99, axis=0)
    sizes = np.minimum(sizes, np.where(limit > 0, limit, np.inf))
    return np.asarray(np.sqrt(np.square(sizes).mean(axis=0)).clip(min=1e-9))


def _correlations(commands: Array, motions: Array, taps: Taps) -> Array:
    """Correlate each column of `commands` with each of `motions`, at the lag that suits them."""
    units = []
    for columns in (commands, motions):
        centred = _filtered(columns.clip(-_CLIP, _CLIP), taps)
        centred = centred - centred.mean(axis=0)
        units.append(centred / np.linalg.norm(centred, axis=0).clip(min=1e-6))
    by_lag = np.array([units[0].T @ np.roll(units[1], -lag, axis=0) for lag in _USUAL_LAGS])
    return np.asarray(np.take_along_axis(by_lag, np.abs(by_lag).argmax(axis=0)[None], axis=0)[0])
