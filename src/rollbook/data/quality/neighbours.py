"""Find each point's nearest neighbours, in a time that grows in step with their number."""

from collections.abc import Iterator

import numpy as np

from rollbook.core.episode import Array

NEIGHBOURS = 5
EXACT_UP_TO = 2000  # points. More are compared within the leaves of random trees
_MOST_DIMENSIONS = 64
_LEAF_SIZE, _TREES = 250, 8


def nearest_neighbours(points: Array) -> tuple[Array, Array]:
    """Give the indices and the distances, each (N, K), of the nearest others of N > 1 points.

    A distance is the root mean square over the coordinates, and the nearest comes first. Past
    `EXACT_UP_TO` points the search may miss a neighbour, but hardly one that is unusually near.
    """
    rng, count = np.random.default_rng(0), min(NEIGHBOURS, len(points) - 1)
    if len(points) <= EXACT_UP_TO:
        candidates = _nearest_within(points, count)
    else:
        few = points
        if points.shape[1] > _MOST_DIMENSIONS:  # a random projection keeps distances, roughly
            few = points @ rng.standard_normal((points.shape[1], _MOST_DIMENSIONS), np.float32)
        candidates = np.empty((len(points), _TREES, count), np.int32)
        for tree in range(_TREES):
            for leaf in _leaves(few, np.arange(len(points)), rng):
                candidates[leaf, tree] = leaf[_nearest_within(few[leaf], count)]
    candidates = np.sort(candidates.reshape(len(points), -1))
    distances = np.empty(candidates.shape, np.float32)
    for first in range(0, len(points), _LEAF_SIZE):
        rows = slice(first, first + _LEAF_SIZE)
        distances[rows] = np.square(points[candidates[rows]] - points[rows, None]).mean(axis=2)
    distances[:, 1:][candidates[:, 1:] == candidates[:, :-1]] = np.inf  # found by several trees
    order = distances.argsort(axis=1, kind="stable")[:, :count]
    return np.take_along_axis(candidates, order, 1), np.take_along_axis(distances, order, 1) ** 0.5


def _leaves(points: Array, members: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Halve `members` again and again, each time across the line between two of them."""
    if len(members) <= _LEAF_SIZE:
        yield members
        return
    first, second = points[rng.choice(members, 2, replace=False)]
    ordered = members[np.argsort(points[members] @ (first - second), kind="stable")]
    for half in np.array_split(ordered, 2):
        yield from _leaves(points, half, rng)


def _nearest_within(points: Array, count: int) -> Array:
    centred = points.astype(float) - np.median(points[:: len(points) // 16 + 1], axis=0)
    # Each row lacks its own point's square, which changes no order within it.
    squares = np.square(centred).sum(axis=1) - 2 * centred @ centred.T
    np.fill_diagonal(squares, np.inf)
    return np.argpartition(squares, count - 1, axis=1)[:, :count]
