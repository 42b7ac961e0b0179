"""Checks on one camera's frames of one episode."""

from collections.abc import Iterator, Sequence

import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.data.checks.repeats import FrameScan, Run
from rollbook.data.findings import Finding, Severity

MIN_SIDE = 16  # a smaller picture can be plain or still with nothing wrong

# The hand may move this far in metres, divided by the picture's side, and change no pixel.
_UNSEEN_TRAVEL = 1.0
_USUAL_NOISE = 6  # levels by which a patch of a repeated picture differs under a good codec
_LEAST_REPEATS = 5
_MOST_REPORTED = 5  # freezes of one camera in one episode


def check_blank(
    scan: FrameScan, camera: str, index: int, *, may_be_absent: bool
) -> Iterator[Finding]:
    """Find frames of a single colour.

    Open X-Embodiment fills an episode with them for a camera that `may_be_absent`: that only warns.
    """
    if blank := scan.blank:
        message = f"{camera} shows a single colour in {len(blank)} of {scan.count} frames"
        is_padding = may_be_absent and len(blank) == scan.count
        severity: Severity = "warning" if is_padding else "error"
        yield Finding("blank_frames", severity, message, index, blank[0], camera, len(blank))


def check_frozen(scan: FrameScan, hand: Floats, camera: str, index: int) -> Iterator[Finding]:
    """Find frames that stay exactly the same while the hand, (T + 1, 3) in metres, moves."""
    limit = _UNSEEN_TRAVEL / scan.side
    for first, stop in zip(scan.changed, [*scan.changed[1:], scan.count], strict=True):
        if stop - first > 1 and _travel(hand[first:stop]) > limit:
            # In a lossy video, only some of the repeats are exact.
            around = [
                run
                for tolerance in scan.starts
                for run in scan.runs(tolerance)
                if run.first <= first and stop <= run.stop
            ]
            run = max([Run(first, stop, 0), *around], key=scan.contrast) if around else None
            start, end = scan.widened(run)[:2] if run else (first, stop)
            message = (
                f"{camera} repeats the frame of step {start} "
                f"while the hand moves {1000 * _travel(hand[start:end]):.0f} mm"
            )
            yield Finding(
                "frozen_frames", "error", message, index, start + 1, camera, end - start - 1
            )
            return


def check_still(scan: FrameScan, camera: str, index: int) -> Iterator[Finding]:
    """Find an episode that is one picture throughout, where the hand's place is not known."""
    if scan.count > 2 and len(scan.changed) == 1 and not scan.blank:
        message = f"{camera} shows one picture in all {scan.count} frames, although the robot acts"
        yield Finding("frozen_frames", "error", message, index, 1, camera, scan.count - 1)


def check_repeats(
    scan: FrameScan, moving: Sequence[Array], camera: str, index: int
) -> Iterator[Finding]:
    """Find a picture that stops dead for a while, as the robot goes on at its usual speed.

    A robot that leaves the view fades out of it, and a slow camera repeats every picture alike.
    """
    columns = np.hstack([rows.reshape(len(rows), -1) for rows in moving]).astype(float)
    with np.errstate(invalid="ignore"):
        columns = np.nan_to_num(columns / np.ptp(columns, axis=0).clip(min=1e-3))
    # Actions have no row for the final observation.
    columns = np.pad(columns, ((0, max(scan.count - len(columns), 0)), (0, 0)), "edge")
    found = [run for tolerance in scan.starts for run in _freezes(scan, tolerance, columns)]
    # Several tolerances find one freeze, each with other ends. The sharpest ends are the true ones.
    chosen: list[Run] = []
    for run in sorted(found, key=scan.contrast, reverse=True):
        if all(run.stop <= other.first or other.stop <= run.first for other in chosen):
            chosen.append(run)
    for first, stop, _ in sorted(map(scan.widened, chosen))[:_MOST_REPORTED]:
        span = f"steps {first + 1} to {stop - 1}"
        message = f"{span} of {camera} repeat step {first} while the robot moves"
        yield Finding("frozen_frames", "error", message, index, first + 1, camera, stop - first - 1)


def _freezes(scan: FrameScan, tolerance: int, columns: Array) -> Iterator[Run]:
    """Find the runs that are freezes. `columns` holds the robot's state at each frame."""
    runs = scan.runs(tolerance)
    if len(runs) < 3:
        return
    least = max(_LEAST_REPEATS, 3 * np.median([run.stop - run.first for run in runs]))
    shown = np.array([run.first for run in runs[1:]])
    usual_change = np.median(np.array(scan.mean_change)[shown])
    usual_speed = np.median(np.linalg.norm(columns[shown] - columns[shown - 1], axis=1))
    for run in runs:
        if run.stop - run.first <= least or run.first in scan.blank:
            continue
        is_abrupt = scan.mean_change[run.first or run.stop] >= 0.3 * usual_change
        is_moving = _travel(columns[run.first : run.stop]) > 2.5 * usual_speed > 0
        if is_abrupt and is_moving and _stands_out(scan, run, shown):
            yield run


def _stands_out(scan: FrameScan, run: Run, shown: Array) -> bool:
    """Tell a freeze from a robot that is out of view, from slow motion, and from noise.

    When a frozen camera comes back, its picture jumps. At an unusual tolerance, the jump must be
    more than one step's motion. `shown` lists the frames at which the picture changes.
    """
    comes_back = run.stop < scan.count
    edge = scan.widened(run).stop if comes_back else run.first
    changes = (scan.mean_change, scan.two_step_change)
    one_step, two_steps = (float(np.median(np.array(values)[shown])) for values in changes)
    if run.tolerance == _USUAL_NOISE:
        return not comes_back or scan.mean_change[run.stop] >= 0.6 * one_step
    # Even a poor codec gives many of the repeats back nearly exactly.
    if np.quantile(scan.mean_change[run.first + 1 : run.stop], 0.25) > 0.1 * one_step:
        return False
    is_jump = scan.largest_change[edge] > max(2 * run.tolerance, _USUAL_NOISE)
    return is_jump and scan.mean_change[edge] >= 0.8 * (two_steps if comes_back else one_step)


def _travel(places: Array) -> float:
    """Give the greatest distance of any row from the first."""
    return float(np.linalg.norm(places - places[0], axis=1).max())
