"""Find episodes that nearly repeat another, such as a recording that was saved twice."""

from collections.abc import Iterator, Sequence

import numpy as np

from rollbook.core.episode import Array
from rollbook.data.findings import Finding
from rollbook.data.quality.neighbours import NEIGHBOURS
from rollbook.data.quality.peers import Peers
from rollbook.data.quality.profile import SKETCH_PARTS

_MOST_DISTANCE = 0.25  # spreads
_MOST_RATIO = 0.3  # of the distance to the farthest of an episode's neighbours
_RATIO_AMONG_FEW = 0.12
_CHANCE = 2e-4  # that an episode lies as near to a given neighbour by chance


def copy_limits(distances: Array) -> Array:
    """Give for each of some peers the distance within which another episode is its copy.

    `distances`, (N, K), are those to each one's nearest neighbours. Where episodes differ in few
    ways, as a scripted expert's do, some lie close by chance, and a copy must lie closer still.
    """
    if distances.shape[1] < NEIGHBOURS:
        reach = distances[:, -1] if distances.shape[1] > 1 else np.ones(len(distances))
        return np.asarray((_RATIO_AMONG_FEW * reach).clip(max=_MOST_DISTANCE))
    second, last = distances[:, 1].clip(min=1e-9), distances[:, -1].clip(min=1e-9)
    # In m dimensions, the k-th neighbour's distance grows as k ** (1 / m).
    one_over_m = np.median(np.log(last / second)) / np.log(NEIGHBOURS / 2)
    ratio = min(_MOST_RATIO, _CHANCE**one_over_m)
    # Many copies of one episode are each other's only neighbours, so the usual distance counts too.
    reach = np.maximum(last, 0.25 * np.median(last))
    return np.asarray((ratio * reach).clip(max=_MOST_DISTANCE))


def check_copies(
    episodes: Peers, nearest: Array, distances: Array, limits: Array, splits: Sequence[str] | None
) -> Iterator[Finding]:
    """Warn of all but one of each set of near copies among all `episodes` of a dataset.

    The one that is spared is the first, unless a later one is clearly smoother, or longer.
    """
    roughness = episodes["jerk"].mean(axis=1)
    is_linked = (distances <= limits[:, None]) & ~episodes["is_from_seed"][:, None]
    for members in _connected(nearest, is_linked):
        own = roughness[members]
        kept = members[np.argmax(episodes["steps"][members] * (own <= 1.05 * own.min()))]
        original = int(episodes.indices[kept])
        for row in members:
            if row == kept:
                continue
            gaps = np.abs(episodes["sketch"][row] - episodes["sketch"][kept])
            part, channel = map(int, np.unravel_index(gaps.argmax(), gaps.shape))
            check, message = "near_duplicate", f"it nearly repeats episode {original}"
            if splits and (split := splits[episodes.indices[row]]) != splits[original]:
                check = "near_split_leak"
                message = f"this episode of {split} nearly repeats episode {original}"
                message += f", which is in {splits[original]}"
            distance = np.sqrt(np.square(gaps).mean())
            message = message.replace("{", "{{").replace("}", "}}")
            message += f", at a distance of {distance:.2g}; they differ most in {{}}"
            step = part * episodes["steps"][row] // SKETCH_PARTS
            likeness = max(1 - distance / max(distances[row, -1], _MOST_DISTANCE), 0)
            yield episodes.warning(check, message, row, step, channel, likeness)


def _connected(nearest: Array, is_linked: Array) -> Iterator[list[int]]:
    """Yield each set of rows that links join, in order."""
    links: dict[int, set[int]] = {}
    for row, column in np.argwhere(is_linked).tolist():
        links.setdefault(row, set()).add(other := int(nearest[row, column]))
        links.setdefault(other, set()).add(row)
    for first in sorted(links):
        members, waiting = [], [first]
        while waiting:
            if (row := waiting.pop()) in links:
                members.append(row)
                waiting += links.pop(row)
        if members:
            yield sorted(members)
