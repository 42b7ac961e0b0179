"""Find an episode that went unlike the others: aborted, halting, jerky, or out of step."""

from collections.abc import Iterator

import numpy as np

from rollbook.core.episode import Array
from rollbook.data.findings import Finding
from rollbook.data.quality.channels import whole_turns
from rollbook.data.quality.following import MOST_LAG, best_lags
from rollbook.data.quality.neighbours import nearest_neighbours
from rollbook.data.quality.peers import Peers, worst_channels
from rollbook.data.quality.profile import JERK_BLOCK
from rollbook.data.quality.series import quantile, spread

_LEAST_PAUSE = 10  # steps
_LEAST_JERK = 0.01  # spreads. Less is not worth a warning, however smooth the others are


def check_aborted(peers: Peers) -> Iterator[Finding]:
    """Find an episode that is far shorter than the others, or short and ends where none does."""
    steps = peers["steps"]
    usual, logs = np.median(steps), np.log(steps.clip(min=1))
    # The longer half tells how lengths vary, even if many of the others are aborted.
    deviation = min(spread(logs), quantile(logs, 0.84) - np.median(logs)) if peers.are_many else 0.2
    is_short = steps < usual * min(0.7, np.exp(-3.5 * min(deviation, 0.5)))
    gaps, limits = _gaps_at_end(peers)
    excess = np.abs(gaps / limits)
    # Among many channels that usually end alike, a few differ in any episode.
    by_chance = max(0.3 * (np.sum(limits < quantile(peers["travel"], 0.5)) - 4), 0)
    ends_elsewhere = (steps < 0.9 * usual) & ((excess > 1).sum(axis=1) > by_chance)
    ends_elsewhere &= peers.are_many
    # Several fairly long episodes that end in one other place show a second way to do the task.
    if len(rows := np.flatnonzero(ends_elsewhere & (steps > 0.6 * usual))) > 2:
        places = gaps[rows] / limits
        to_second = nearest_neighbours(places)[1][:, 1]
        ends_elsewhere[rows] = to_second > 0.4 * np.sqrt(np.square(places).mean(axis=1))
    for row in np.flatnonzero((is_short | ends_elsewhere) & ~peers["is_success_proven"]).tolist():
        channel = int(excess[row].argmax())
        gap = abs(gaps[row, channel]) * peers.calibration.scale[channel]
        message = f"it ends after {steps[row]} steps, and a usual episode after {usual:.0f}"
        message += f"; {{}} is then {gap:.3g} from where it usually ends"
        last = max(steps[row] - 1, 0)
        yield peers.warning("aborted", message, row, last, channel, 1 - steps[row] / usual)


def _gaps_at_end(peers: Peers) -> tuple[Array, Array]:
    """Give how far each observation ends from its usual end, (N, C), and how far it may, (C,)."""
    calibration = peers.calibration
    is_long = peers["steps"] >= np.median(peers["steps"])  # so hardly any is aborted
    usual = quantile(peers["end"][is_long], 0.5)
    gaps = (peers["end"] - usual - whole_turns(usual, peers["end"])) / calibration.scale
    # A channel whose ends lie all over its travel gets a limit that none can pass.
    limits = np.maximum(
        4 * quantile(np.abs(gaps[is_long]), 0.85), 0.15 * quantile(peers["travel"], 0.5)
    )
    is_telling = np.isin(np.arange(len(limits)), calibration.moving)
    is_telling &= quantile(peers["travel"], 0.25) > 0.05
    # A quaternion may end with either sign.
    is_telling &= ~np.isin(calibration.columns, np.add.outer(calibration.quaternions, range(4)))
    return gaps, np.where(is_telling, limits.clip(min=1e-9), np.inf)


def check_pauses(peers: Peers) -> Iterator[Finding]:
    """Find a stretch in which the robot stands still for far longer than in the others."""
    pauses = peers["pause"]
    usual = quantile(pauses, 0.6) if len(peers) > 1 else 0.1 * peers["steps"][0]
    limit = max(_LEAST_PAUSE, 3 * usual, min(0.08 * np.median(peers["steps"]), 60))
    for row in np.flatnonzero(pauses > limit).tolist():
        message = f"the robot stands still for {pauses[row]} steps, as {{}} shows"
        if len(peers) > 1:
            message += f"; the longest pause of a usual episode has {quantile(pauses, 0.5)}"
        moving = peers.calibration.moving
        channel = int(moving[(peers["travel"][row] * peers.calibration.scale)[moving].argmax()])
        yield peers.warning("pause", message, row, peers["pause_at"][row], channel, pauses[row])


def check_jerk(peers: Peers) -> Iterator[Finding]:
    """Find a channel that shakes, throughout or for a while, far more than in the others."""
    if len(peers) < 2:
        return
    calibration = peers.calibration
    whole, worst = (_times_usual(peers, field) for field in ("jerk", "worst_jerk"))
    # Objects rattle for a moment when they are hit, so only the robot is judged by its worst.
    is_robot = calibration.is_action.copy()
    is_robot[[pair.observed for pair in calibration.pairs] or calibration.moving] = True
    can_shake = is_robot.copy()
    can_shake[calibration.moving] = True
    # A quick, smooth turn has much jerk too, but less of it than acceleration.
    shakes = can_shake & (peers["worst_jerk"] > 1.2 * peers["acceleration"])
    for row, channel in worst_channels(np.maximum(whole[0], worst[0] * is_robot) * shakes):
        times = max(whole[1][row, channel], worst[1][row, channel])
        message = f"{{}} shakes: its jerk is {times:.1f} times that of a usual episode"
        step = peers["worst_jerk_at"][row, channel]
        yield peers.warning("jerky_motion", message, row, step, channel, times)


def _times_usual(peers: Peers, field: str) -> tuple[Array, Array]:
    """Give each jerk, (N, C), as a share of its limit, and as a multiple of the usual one."""
    jerks, floor = peers[field], np.zeros(len(peers.calibration.channels))
    # A channel that mostly rests is held against the livelier ones, or any use would count.
    for kind in (peers.calibration.is_action, ~peers.calibration.is_action):
        if kind.any():
            floor[kind] = quantile(quantile(jerks[:, kind], 0.5), 0.75).clip(min=_LEAST_JERK)
    usual = np.maximum(quantile(jerks, 0.5), floor)
    # Four standard deviations of its logarithm, as the 70th percentile tells them.
    times = (quantile(jerks, 0.7) / usual) ** (4 / 0.52)
    is_sure = peers.are_many and np.median(peers["steps"]) > JERK_BLOCK
    return jerks / (usual * times.clip(3 if is_sure else 6, 10)), jerks / usual


def check_lag(peers: Peers) -> Iterator[Finding]:
    """Find actions that come earlier or later, against the motion, than those of the others."""
    fits = peers["fit_by_lag"]
    lags = best_lags(fits)
    is_known = ~np.isnan(lags)
    if is_known.sum() < 2:
        return
    known = lags[is_known]
    # Of two episodes, the one nearer to no lag at all is taken to be right.
    usual = np.median(known) if len(known) > 2 else known[np.abs(known).argmin()]
    deviation = float(spread(known)) if len(known) > 2 else 0.5
    limit = max(np.clip(5 * deviation, 0.7 if peers.are_many else 1.6, 1.6), 3 * deviation)
    at_usual = fits[:, MOST_LAG + round(usual)]
    fits_better = (at_usual > -1) & (1 - at_usual > 1.15 * (1 - fits.max(axis=1)) + 0.002)
    # A few short episodes fit some lag by chance.
    fits_better &= peers.are_many | (peers["steps"] > 2 * MOST_LAG)
    for row in np.flatnonzero(is_known & (np.abs(lags - usual) > limit) & fits_better).tolist():
        pair, shift = peers.calibration.pairs[peers["fastest_pair"][row]], lags[row] - usual
        message = f"the actions come {abs(shift):.1f} steps too {'early' if shift > 0 else 'late'}"
        message += f": the motion follows {{}} after {lags[row]:z.1f} steps"
        message += f", and usually after {usual:z.1f}"
        yield peers.warning(
            "action_lag", message, row, peers["fastest_at"][row], pair.action, shift
        )
