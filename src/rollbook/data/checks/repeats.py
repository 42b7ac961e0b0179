"""Go once through a camera's frames, and note which are blank and which repeat."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image

from rollbook.core.episode import Array, Frames

# A video codec does not give a repeated picture back exactly, and how far off it is depends on the
# codec and the scene. So repeats are sought at each of these tolerances, in levels of 255.
TOLERANCES = (0, 2, 4, 6, 8, 11, 15, 20, 27, 36)
_PATCH = 4  # pixels. Most of a codec's noise evens out over a patch of this side


class Run(NamedTuple):
    """Frames `first:stop`, none of which differs from the first by more than `tolerance`."""

    first: int
    stop: int
    tolerance: int


@dataclass
class FrameScan:
    """What one pass over a camera's frames found. It holds a few numbers for each frame."""

    count: int
    side: int  # the shorter one, in pixels
    blank: list[int] = field(default_factory=list)  # the frames of a single colour
    changed: list[int] = field(default_factory=list)  # those that differ from the one before
    # For each tolerance, the frames that start a run. Empty unless `tolerant` was asked for.
    starts: dict[int, list[int]] = field(default_factory=dict)
    # For each frame, by how much its patches differ from the frame before: at most, and on average.
    largest_change: list[int] = field(default_factory=list)
    mean_change: list[float] = field(default_factory=list)
    two_step_change: list[float] = field(default_factory=list)  # on average, from two frames before

    def runs(self, tolerance: int) -> list[Run]:
        """Divide all frames into runs."""
        starts = self.starts[tolerance]
        stops = [*starts[1:], self.count]
        return [Run(first, stop, tolerance) for first, stop in zip(starts, stops, strict=True)]

    def widened(self, run: Run) -> Run:
        """Add the frame at either end of a run that is a repeat too, but was coded otherwise.

        A codec often codes the first and the last repeat anew. The last is known by the far
        greater jump after it. The first is known by a change no greater than the codec's noise.
        """
        first, stop, changes = run.first, run.stop, self.largest_change
        if stop + 1 < self.count and 2.5 * changes[stop] < changes[stop + 1]:
            stop += 1
        noise = max(changes[first + 1 : stop], default=0)
        if first > 2 and changes[first] <= min(2 * noise, 0.7 * max(changes[first - 2 : first])):
            first -= 1
        return Run(first, stop, max(run.tolerance, noise))

    def contrast(self, run: Run) -> float:
        """Tell how much more the picture changes at a run's ends than within it."""
        ends = [self.largest_change[step] for step in run[:2] if 0 < step < self.count]
        return min(ends, default=0) / (run.tolerance + _PATCH)


def scan_frames(frames: Frames, *, tolerant: bool) -> FrameScan:
    """Read frames, (N, H, W, 3), a piece at a time. If `tolerant`, inexact repeats count too."""
    scan = FrameScan(len(frames), min(frames.shape[1:3]))
    previous = None
    anchors: dict[int, Array] = {}  # the patches of the frames that later ones are compared with
    for step, frame in enumerate(frames):
        if _is_plain(frame):
            scan.blank.append(step)
        if previous is None or not np.array_equal(frame, previous):
            scan.changed.append(step)
        previous = frame
        if tolerant:
            anchors = _compare(scan, step, _patches(frame), anchors)
    return scan


def _compare(
    scan: FrameScan, step: int, patches: Array, anchors: dict[int, Array]
) -> dict[int, Array]:
    """Extend or end each tolerance's run. Returns the patches to compare the next frame with."""
    differences = {number: np.abs(patches - anchor) for number, anchor in anchors.items()}
    distances = {number: int(difference.max()) for number, difference in differences.items()}
    scan.largest_change.append(distances.get(step - 1, 0))
    scan.mean_change.append(float(differences[step - 1].mean()) if step else 0.0)
    scan.two_step_change.append(float(differences[step - 2].mean()) if step > 1 else 0.0)
    for tolerance in TOLERANCES:
        starts = scan.starts.setdefault(tolerance, [])
        if not starts or distances[starts[-1]] > tolerance:
            starts.append(step)
    needed = {starts[-1] for starts in scan.starts.values()} | {max(step - 1, 0)}
    return {number: anchors[number] for number in needed - {step}} | {step: patches}


def _patches(frame: Frames) -> Array:
    return np.asarray(Image.fromarray(frame).reduce(_PATCH), np.int16)


def _is_plain(frame: Frames) -> bool:
    # One row settles nearly every frame.
    return all((part == frame[0, 0]).all() for part in (frame[len(frame) // 2], frame))
