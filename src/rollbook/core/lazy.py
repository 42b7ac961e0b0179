"""Arrays that are read a piece at a time, so that a long episode's pictures need not fit in memory.

`lazy_rows` gives a plain numpy array if the rows fit in one piece, and `LazyRows` otherwise. The
other functions take both, so that one code path serves short and long episodes.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError
from rollbook.core.names import Aliased

PIECE_BYTES = 16 * 2**20

ReadRows = Callable[[int, int], Array]  # gives rows `start:stop`, of which there is at least one


class LazyRows(NDArrayOperatorsMixin):
    """Stands in for a read-only numpy array, and holds none of its rows.

    Choosing rows, slicing within rows, iterating, `astype`, and a `reshape` or `transpose` that
    keeps the first axis all read a piece at a time. Any other use reads the whole array.
    """

    def __init__(
        self, read: ReadRows, indices: range | Array, row_shape: tuple[int, ...], dtype: Any
    ) -> None:
        self._read, self._indices = read, indices
        self.shape, self.dtype = (len(indices), *row_shape), np.dtype(dtype)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.itemsize, self.nbytes = self.dtype.itemsize, self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"LazyRows({self.dtype} {self.shape})"

    def __iter__(self) -> Iterator[Array]:
        for piece in pieces(cast(Array, self)):
            yield from piece

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            row = int(self._indices[key])
            return self._read(row, row + 1)[0]
        if isinstance(key, slice):
            return self._with_indices(self._indices[key])
        if isinstance(key, list | np.ndarray) and np.ndim(key) == 1:
            return self._with_indices(np.asarray(self._indices)[key])
        if self._keeps_rows(key):
            return map_rows(lambda piece: piece[key], cast(Array, self))
        return np.asarray(self)[key]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        indices, step = np.asarray(self._indices), rows_per_piece(self.shape[1:], self.dtype)
        if 0 < len(indices) <= step and (np.diff(indices) == 1).all():
            return np.asarray(self._read(int(indices[0]), int(indices[-1]) + 1), dtype)
        whole, done = np.empty(self.shape, dtype or self.dtype), 0
        # Indices that lie in the same piece of the source are read together.
        for group in np.split(indices, np.flatnonzero(np.diff(indices // step)) + 1):
            if len(group):
                first = int(group.min())
                piece = self._read(first, int(group.max()) + 1)
                whole[done : done + len(group)] = piece[group - first]
                done += len(group)
        return whole

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(out, LazyRows) for out in options.get("out", ())):
            return NotImplemented
        arrays = (np.asarray(value) if isinstance(value, LazyRows) else value for value in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def astype(self, dtype: Any, *, copy: bool = True) -> Array:
        """Convert the rows as they are read."""
        rows = cast(Array, self)
        return rows if dtype == self.dtype else map_rows(lambda piece: piece.astype(dtype), rows)

    def reshape(self, *shape: Any, **options: Any) -> Array:
        """Reshape the rows as they are read, if their number stays the same."""
        count, *row_shape = np.ravel(shape).tolist()
        if count != len(self):
            return np.asarray(self).reshape(*shape, **options)
        if tuple(row_shape) == self.shape[1:]:
            return cast(Array, self)
        return map_rows(lambda piece: piece.reshape(len(piece), *row_shape), cast(Array, self))

    def transpose(self, *axes: Any) -> Array:
        """Reorder the axes of the rows as they are read, if the first axis stays first."""
        if np.ravel(axes).tolist()[:1] != [0]:
            return np.asarray(self).transpose(*axes)
        return map_rows(lambda piece: piece.transpose(*axes), cast(Array, self))

    def _with_indices(self, indices: range | Array) -> Array:
        return _read_if_small(LazyRows(self._read, indices, self.shape[1:], self.dtype))

    def _keeps_rows(self, key: Any) -> bool:
        """Tell whether an index such as `[:, ::-1]` or `[..., 0]` acts within each row."""
        if not isinstance(key, tuple) or not key:
            return False
        if not all(part is None or part is ... or isinstance(part, int | slice) for part in key):
            return False
        indexed_axes = sum(isinstance(part, int | slice) for part in key)
        return bool(key[0] == slice(None) or (key[0] is ... and indexed_axes < self.ndim))


def lazy_rows(read: ReadRows, shape: Sequence[int], dtype: Any, where: str = "an array") -> Array:
    """Make an array whose rows are read when they are needed, or at once if they are few.

    Args:
        read: Gives rows `start:stop`. It may be called more than once for a row.
        shape: The shape of the whole array, with the number of rows first.
        dtype: The type of its values.
        where: Names the array in the error for rows that turn out to have another shape.

    """
    count, row_shape = shape[0], tuple(shape[1:])

    def read_checked(start: int, stop: int) -> Array:
        rows = np.asarray(read(start, stop))
        if rows.shape != (stop - start, *row_shape):
            raise DataError(
                f"{where}: rows {start} to {stop - 1} have the shape {rows.shape}; "
                f"expected {(stop - start, *row_shape)}"
            )
        return rows

    return _read_if_small(LazyRows(read_checked, range(count), row_shape, dtype))


def rows_per_piece(row_shape: Sequence[int], dtype: Any) -> int:
    """Give the number of rows that are held in memory at a time."""
    return max(PIECE_BYTES // max(math.prod(row_shape) * np.dtype(dtype).itemsize, 1), 1)


def fits_one_piece(shape: Sequence[int], dtype: Any) -> bool:
    """Tell whether an array of this shape is small enough to be read whole."""
    return shape[0] <= rows_per_piece(shape[1:], dtype)


def is_lazy(rows: object) -> bool:
    """Tell whether `rows` are read only when they are needed."""
    return isinstance(rows, LazyRows)


def pieces(rows: Array) -> Iterator[Array]:
    """Yield consecutive rows as numpy arrays of at most `PIECE_BYTES`, or of one row."""
    step = rows_per_piece(rows.shape[1:], rows.dtype)
    for start in range(0, len(rows), step):
        yield rows[start : start + step]


def map_rows(function: Callable[[Array], Array], rows: Array) -> Array:
    """Apply a function that turns (N, ...) into (N, ...) and treats each row by itself.

    The result of lazy rows is lazy. The function is tried on the first row at once.
    """
    if not is_lazy(rows):
        return function(rows)
    first = function(rows[:1])

    def read(start: int, stop: int) -> Array:
        return _joined([function(piece) for piece in pieces(rows[start:stop])])

    return lazy_rows(read, (len(rows), *first.shape[1:]), first.dtype)


def concatenate(parts: Sequence[Array]) -> Array:
    """Join arrays along their first axis. The result is lazy if one of them is."""
    if not any(map(is_lazy, parts)):
        return np.concatenate(parts)
    ends = np.cumsum([len(part) for part in parts]).tolist()

    def read(start: int, stop: int) -> Array:
        offsets = zip(parts, [0, *ends[:-1]], strict=True)
        chosen = (part[max(start - at, 0) : max(stop - at, 0)] for part, at in offsets)
        return _joined([rows for rows in chosen if len(rows)])

    return lazy_rows(read, (ends[-1], *parts[0].shape[1:]), parts[0].dtype)


def loaded(episode: Episode) -> Episode:
    """Read all of an episode's lazy fields into numpy arrays, as users' code expects them."""

    def load(fields: Mapping[str, Array]) -> Mapping[str, Array]:
        arrays = {name: np.asarray(rows) for name, rows in fields.items()}
        return Aliased(arrays, fields._aliases) if isinstance(fields, Aliased) else arrays

    parts: dict[str, Any] = {
        part: load(fields)
        for part in ("observations", "frames", "extras")
        if any(map(is_lazy, (fields := getattr(episode, part)).values()))
    }
    return replace(episode, **parts) if parts else episode


def _read_if_small(rows: LazyRows) -> Array:
    return np.asarray(rows) if fits_one_piece(rows.shape, rows.dtype) else cast(Array, rows)


def _joined(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
