"""Read the groups and arrays of an HDF5 file, following nothing that leads out of it."""

import math
from collections.abc import Iterable
from typing import Any, Protocol

import h5py
import numpy as np

from rollbook.core.dataset import MAX_EPISODES
from rollbook.core.episode import Array
from rollbook.data.formats.hdf5.finding import natural_order
from rollbook.data.formats.reading import MOST_CONSTANT_VALUES

MAX_ARRAY_BYTES = 2**32  # of one read
_DEEPEST = 8
_MOST_FIELDS = 10_000
_BYTES = (np.uint8, bytes)  # what a row of varying length may be made of
_JPEG_START, _PNG_START = b"\xff\xd8\xff", b"\x89PN"


class StoredArray(Protocol):
    """The part of `h5py.Dataset` that readers use."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes of its axes, of which the first counts rows."""

    @property
    def dtype(self) -> Any:
        """The type of its values, as h5py states it."""

    def __getitem__(self, rows: Any) -> Any: ...


class Window:
    """Rows `start:stop` of an array, as an array."""

    def __init__(self, array: h5py.Dataset, start: int, stop: int) -> None:
        self._array, self._start = array, start
        self.shape, self.dtype = (stop - start, *array.shape[1:]), array.dtype

    def __getitem__(self, rows: slice) -> Any:
        start, stop, _ = rows.indices(self.shape[0])
        return self._array[self._start + start : self._start + stop]


def child(group: h5py.Group, path: str) -> Any:
    """Give the group or array at `path`, one step at a time, so that each link is seen."""
    node, waiting, jumps = group, path.split("/"), 0
    while waiting:
        if (name := waiting.pop(0)) in ("", "."):
            continue
        link = node.get(name, getlink=True)
        if link is None:
            raise KeyError(path)
        if isinstance(link, h5py.HardLink):
            node = node[name]
        elif isinstance(link, h5py.SoftLink) and (jumps := jumps + 1) <= _DEEPEST:
            node = node.file if link.path.startswith("/") else node
            waiting[:0] = link.path.split("/")
        else:
            raise ValueError(
                f"{path} is an external or circular link, which rollbook does not follow"
            )
    if isinstance(node, h5py.Dataset) and (node.is_virtual or node.external):
        raise ValueError(f"{path} is a virtual or external dataset, which rollbook does not follow")
    return node


def arrays_in(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """Give all arrays below a group, by path."""
    found: dict[str, h5py.Dataset] = {}
    waiting = sorted(group, reverse=True)
    for _ in range(_MOST_FIELDS):
        if not waiting:
            return found
        node = child(group, path := waiting.pop())
        if isinstance(node, h5py.Dataset):
            found[path] = node
        elif isinstance(node, h5py.Group):
            if path.count("/") >= _DEEPEST:
                raise ValueError(f"{path} lies deeper than the limit of {_DEEPEST} groups")
            waiting += [f"{path}/{name}" for name in sorted(node, reverse=True)]
    raise ValueError(f"{group.name} has more than the limit of {_MOST_FIELDS} fields")


def episode_names(names: Iterable[str]) -> list[str]:
    """Sort the names of episodes by their numbers, and refuse too many."""
    if len(names := list(names)) > MAX_EPISODES:
        raise ValueError(f"it has {len(names)} episodes; expected 1 to {MAX_EPISODES}")
    return sorted(names, key=natural_order)


def attributes_of(node: h5py.HLObject) -> dict[str, Any]:
    """Give the attributes of a group or a file that hold a value."""
    return {key: value for key, value in node.attrs.items() if not isinstance(value, h5py.Empty)}


def is_readable(array: StoredArray) -> bool:
    """Tell whether an array holds numbers, texts or encoded pictures."""
    is_text = h5py.check_string_dtype(array.dtype) is not None
    return array.shape is not None and (array.dtype.kind in "biuf" or is_text or is_encoded(array))


def is_small(array: StoredArray) -> bool:
    """Tell whether an array can be read as one value of an episode or a dataset."""
    return is_readable(array) and math.prod(array.shape) <= MOST_CONSTANT_VALUES


def is_encoded(array: StoredArray) -> bool:
    """Tell whether each row is the bytes of a JPEG or PNG file, padded with zeros or not."""
    dtype = array.dtype
    if len(array.shape) == 1:
        is_opaque = dtype.kind == "V" and not dtype.names
        holds_bytes = is_opaque or dtype.kind == "S" or h5py.check_vlen_dtype(dtype) in _BYTES
    else:
        holds_bytes = len(array.shape) == 2 and dtype == np.uint8
    if not holds_bytes or not all(array.shape):
        return False
    return bytes(read(array, slice(0, 1))[0])[:3] in (_JPEG_START, _PNG_START)


def read(array: StoredArray, rows: slice = slice(None)) -> Array:
    """Read some rows of an array, or its single value."""
    count = len(range(array.shape[0])[rows]) if array.shape else 1
    if count * math.prod(array.shape[1:]) * array.dtype.itemsize > MAX_ARRAY_BYTES:
        raise ValueError(f"an array of {array.shape} is above the limit of {MAX_ARRAY_BYTES} bytes")
    return np.asarray(array[rows] if array.shape else array[()])


def as_files(rows: Array) -> list[bytes]:
    """Give the JPEG or PNG file in each row. Neither kind ends in zeros, so those are padding."""
    return [bytes(row).rstrip(b"\0") for row in rows]
