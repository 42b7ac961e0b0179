"""Point clouds from depth: cropped to a box, and thinned by farthest-point sampling."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.episode import Array, Floats, Frames
from rollbook.core.errors import DataError
from rollbook.kernels.compiler import inlined, kernel
from rollbook.kernels.lanes import (
    WIDTH,
    Lanes,
    load,
    lowest_bit,
    select,
    spread,
    store,
    true_lanes,
)
from rollbook.rendering.config import Points
from rollbook.rendering.cpu.maths import maximum, minimum

_PATCH = 16  # pixels. Points are listed patch by patch, so that a group of them lies close together
_GROUP = 16 * WIDTH


class Scan(NamedTuple):
    """One camera's picture."""

    colours: Frames  # (H, W, 3)
    depth: Floats  # (H, W)
    intrinsics: Floats
    extrinsics: Floats


def point_cloud(scans: Sequence[Scan], config: Points, far: float) -> Floats:
    """Give (count, 6): world x, y, z and colour. With too few points in the box, they repeat."""
    box = np.array(config.crop or [[-np.inf] * 3, [np.inf] * 3], np.float32)
    room = -(-sum(scan.depth.size for scan in scans) // _GROUP) * _GROUP
    places, pixels, ends = np.empty((3, room), np.float32), np.empty(room, np.int32), [0]
    for _, depth, lens, pose in scans:
        ends.append(
            _unproject(depth, lens, pose, box, np.float32(0.999 * far), places, pixels, ends[-1])
        )
    if not (found := ends[-1]):
        corners = (
            "" if config.crop is None else " in the crop box from {} to {}".format(*config.crop)
        )
        raise DataError(f"the cameras of the point cloud see no point{corners}")
    padded = -(-found // _GROUP) * _GROUP
    places[:, found:padded] = places[:, found - 1 : found]
    groups = places[:, :padded].reshape(3, -1, _GROUP)
    boxes = np.zeros((6, -(-groups.shape[1] // WIDTH) * WIDTH), np.float32)
    boxes[:, : groups.shape[1]] = np.concatenate([groups.min(axis=2), groups.max(axis=2)])
    reach = np.where(np.arange(boxes.shape[1]) < groups.shape[1], np.inf, -1).astype(np.float32)
    chosen = np.empty(min(config.count, found), np.int32)
    scratch = (
        np.full(padded, np.inf, np.float32),
        np.zeros(boxes.shape[1], np.int32),
        np.empty(WIDTH, np.float32),
    )
    _sample(places, boxes, reach, *scratch, chosen)
    chosen = np.resize(np.minimum(chosen, found - 1), config.count)
    cloud = np.empty((config.count, 6), np.float32)
    cloud[:, :3] = places[:, chosen].T
    for scan, start, stop in zip(scans, ends, ends[1:], strict=False):
        own = (chosen >= start) & (chosen < stop)
        cloud[own, 3:] = scan.colours[np.divmod(pixels[chosen[own]], scan.depth.shape[1])]
    return cloud


@kernel
def _unproject(
    depth: Floats,
    lens: Floats,
    pose: Floats,
    box: Floats,
    far: np.float32,
    places: Floats,
    pixels: Array,
    count: int,
) -> int:
    """Add the points in the box to `places` after the first `count`, and give the total."""
    height, width = depth.shape
    for top in range(0, height, _PATCH):
        for left in range(0, width, _PATCH):
            for row in range(top, min(top + _PATCH, height)):
                down = (np.float32(row) - lens[1, 2]) / lens[1, 1]
                for column in range(left, min(left + _PATCH, width)):
                    across, z = (np.float32(column) - lens[0, 2]) / lens[0, 0], depth[row, column]
                    is_kept = z < far
                    for axis in range(3):
                        place = (pose[axis, 0] * across + pose[axis, 1] * down + pose[axis, 2]) * z
                        places[axis, count] = place = place + pose[axis, 3]
                        is_kept &= (place >= box[0, axis]) & (place <= box[1, axis])
                    pixels[count] = row * width + column
                    count += is_kept
    return count


@kernel
def _sample(
    places: Floats,
    boxes: Floats,
    reach: Floats,
    distances: Floats,
    farthest: Array,
    lanes: Floats,
    chosen: Array,
) -> None:
    """Choose the first point, and then each time the one farthest from all that are chosen.

    A group's `reach` is the square of its `farthest` point's distance. A new point that is farther
    than that from the group's box changes nothing in it.
    """
    room, groups, best = places.shape[1], len(reach), 0
    for number in range(len(chosen)):
        chosen[number] = best
        for first in range(0, groups, WIDTH):
            gap = spread(0.0)
            for axis in range(3):
                below = load(boxes, axis * groups + first) - places[axis, best]
                above = places[axis, best] - load(boxes, (axis + 3) * groups + first)
                outside = select(below > 0, below, select(above > 0, above, 0))
                gap += outside * outside
            touched = true_lanes(gap < load(reach, first))
            while touched:
                group = first + lowest_bit(touched)
                touched &= touched - 1
                most = spread(0.0)
                for start in range(group * _GROUP, (group + 1) * _GROUP, WIDTH):
                    square = spread(0.0)
                    for axis in range(3):
                        offset = load(places, axis * room + start) - places[axis, best]
                        square += offset * offset
                    square = minimum(square, load(distances, start))
                    store(distances, start, square)
                    most = maximum(most, square)
                reach[group] = _greatest(most, lanes)
                farthest[group] = _find(distances, group * _GROUP, reach[group])
        most = spread(0.0)
        for first in range(0, groups, WIDTH):
            most = maximum(most, load(reach, first))
        best = farthest[_find(reach, 0, _greatest(most, lanes))]


@inlined
def _greatest(values: Lanes, lanes: Floats) -> Any:
    store(lanes, 0, values)
    most = lanes[0]
    for lane in lanes:
        most = max(most, lane)
    return most


@inlined
def _find(values: Floats, start: int, wanted: Any) -> int:
    """Give the first place from `start` on that holds `wanted`."""
    for first in range(start, len(values), WIDTH):
        equal = true_lanes(load(values, first) == wanted)
        if equal:
            return int(first + lowest_bit(equal))
    return start
