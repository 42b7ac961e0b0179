"""Checks on one camera's frames of one episode."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np
from PIL import Image

from rollbook.core.episode import Array, Floats, Frames
from rollbook.data.checks.findings import Finding

MIN_SIDE = 16  # a smaller picture can be plain or still with nothing wrong

# The hand may move this far in metres, divided by the picture's side, and change no pixel.
_UNSEEN_TRAVEL = 1.0
_PATCH = 4  # pixels. A codec's noise evens out over a patch of this side
_NOISE = 6  # levels by which a patch of a repeated picture may still differ
_LEAST_REPEATS = 5


def check_blank(
    frames: Frames, camera: str, index: int, *, may_be_absent: bool
) -> Iterator[Finding]:
    """Find frames, (T + 1, H, W, 3), of a single colour.

    Open X-Embodiment fills an episode with them for a camera that `may_be_absent`: that only warns.
    """
    blank = [step for step, frame in enumerate(frames) if _is_plain(frame)]
    if blank:
        message = f"{camera} shows a single colour in {len(blank)} of {len(frames)} frames"
        is_padding = may_be_absent and len(blank) == len(frames)
        yield Finding(
            "blank_frames",
            "warning" if is_padding else "error",
            message,
            index,
            blank[0],
            camera,
            len(blank),
        )


def check_frozen(frames: Frames, hand: Floats, camera: str, index: int) -> Iterator[Finding]:
    """Find frames that stay the same while the hand, (T + 1, 3) in metres, moves."""
    limit = _UNSEEN_TRAVEL / min(frames.shape[1:3])
    last_change = 0
    for step in range(1, len(frames)):
        if not np.array_equal(frames[step], frames[last_change]):
            last_change = step
        elif (travel := np.linalg.norm(hand[step] - hand[last_change])) > limit:
            later = (np.array_equal(each, frames[step]) for each in frames[last_change + 1 :])
            repeats = sum(takewhile(bool, later))
            message = (
                f"{camera} repeats the frame of step {last_change} "
                f"while the hand moves {1000 * travel:.0f} mm"
            )
            yield Finding(
                "frozen_frames", "error", message, index, last_change + 1, camera, repeats
            )
            return


def check_still(frames: Frames, camera: str, index: int) -> Iterator[Finding]:
    """Find an episode that is one picture throughout, where the hand's place is not known."""
    is_still = all(np.array_equal(frame, frames[0]) for frame in frames[1:])
    if len(frames) > 2 and is_still and not _is_plain(frames[0]):
        message = f"{camera} shows one picture in all {len(frames)} frames, although the robot acts"
        yield Finding("frozen_frames", "error", message, index, 1, camera, len(frames) - 1)


def check_repeats(
    frames: Frames, moving: Sequence[Array], camera: str, index: int
) -> Iterator[Finding]:
    """Find a picture that stops dead for a while, as the robot goes on at its usual speed.

    A robot that leaves the view fades out of it, and a slow camera repeats every picture alike.
    """
    patches = np.stack([np.asarray(Image.fromarray(f).reduce(_PATCH), np.int16) for f in frames])
    starts = [0]
    for step in range(1, len(frames)):
        if np.abs(patches[step] - patches[starts[-1]]).max() > _NOISE:
            starts.append(step)
    lengths = np.diff([*starts, len(frames)])
    if len(starts) < 3 or lengths.max() <= _LEAST_REPEATS:
        return
    changes = np.array([np.abs(patches[step] - patches[step - 1]).mean() for step in starts[1:]])
    columns = np.hstack([rows.reshape(len(rows), -1) for rows in moving]).astype(float)
    with np.errstate(invalid="ignore"):
        columns = np.nan_to_num(columns / np.ptp(columns, axis=0).clip(min=1e-3))
    shown = np.array(starts[1:])
    usual_speed = np.median(np.linalg.norm(columns[shown] - columns[shown - 1], axis=1))
    for run in np.flatnonzero(
        (lengths > _LEAST_REPEATS) & (lengths > 3 * np.median(lengths))
    ).tolist():
        first, stop = starts[run], starts[run] + int(lengths[run])
        travel = np.linalg.norm(columns[first:stop] - columns[first], axis=1).max()
        is_abrupt = changes[max(run - 1, 0)] >= 0.3 * np.median(changes)
        if is_abrupt and travel > 2.5 * usual_speed > 0 and not _is_plain(frames[first]):
            span = f"steps {first + 1} to {stop - 1}"
            message = f"{span} of {camera} repeat step {first} while the robot moves"
            yield Finding(
                "frozen_frames", "error", message, index, first + 1, camera, stop - first - 1
            )
            return


def _is_plain(frame: Frames) -> bool:
    # One row settles nearly every frame.
    return all((part == frame[0, 0]).all() for part in (frame[len(frame) // 2], frame))
