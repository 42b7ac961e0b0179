"""Checks on one camera's frames of one episode."""

from collections.abc import Iterator

import numpy as np

from rollbook.core.episode import Floats, Frames
from rollbook.data.checks.findings import Finding

MIN_SIDE = 16  # a smaller picture can be plain or still with nothing wrong

# The hand may move this far in metres, divided by the picture's side, and change no pixel.
_UNSEEN_TRAVEL = 1.0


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
            "blank_frames", "warning" if is_padding else "error", message, index, blank[0], camera
        )


def check_frozen(frames: Frames, hand: Floats, camera: str, index: int) -> Iterator[Finding]:
    """Find frames that stay the same while the hand, (T + 1, 3) in metres, moves."""
    limit = _UNSEEN_TRAVEL / min(frames.shape[1:3])
    last_change = 0
    for step in range(1, len(frames)):
        if not np.array_equal(frames[step], frames[last_change]):
            last_change = step
        elif (travel := np.linalg.norm(hand[step] - hand[last_change])) > limit:
            message = (
                f"{camera} repeats the frame of step {last_change} "
                f"while the hand moves {1000 * travel:.0f} mm"
            )
            yield Finding("frozen_frames", "error", message, index, last_change + 1, camera)
            return


def check_still(frames: Frames, camera: str, index: int) -> Iterator[Finding]:
    """Find an episode that is one picture throughout, where the hand's place is not known."""
    is_still = all(np.array_equal(frame, frames[0]) for frame in frames[1:])
    if len(frames) > 2 and is_still and not _is_plain(frames[0]):
        message = f"{camera} shows one picture in all {len(frames)} frames, although the robot acts"
        yield Finding("frozen_frames", "error", message, index, 1, camera)


def _is_plain(frame: Frames) -> bool:
    # One row settles nearly every frame.
    return all((part == frame[0, 0]).all() for part in (frame[len(frame) // 2], frame))
