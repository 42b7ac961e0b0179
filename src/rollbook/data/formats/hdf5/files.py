"""Read and write HDF5, following nothing that leads out of the file."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rollbook.core.dataset import MAX_EPISODES
from rollbook.core.episode import Array
from rollbook.core.errors import DataError
from rollbook.data.formats.columns import Column, StepRole
from rollbook.data.formats.kinds import guess

MAX_ARRAY_BYTES = 2**32  # of one field of one episode
_DEEPEST = 8
_MOST_FIELDS = 10_000
_COMPRESSED_FROM = 2**16  # bytes
_CACHE_BYTES = 2**20  # of groups' headers, which would otherwise grow with the episodes
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PN")


def open_file(path: Path, mode: str = "r") -> h5py.File:
    """Open without a lock, which many clusters' file systems refuse."""
    file = h5py.File(path, mode, locking=False)
    cache = file.id.get_mdc_config()
    cache.set_initial_size, cache.initial_size = True, _CACHE_BYTES
    cache.min_size = cache.max_size = _CACHE_BYTES
    file.id.set_mdc_config(cache)
    return file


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


def episode_names(group: h5py.Group) -> list[str]:
    """List them by their numbers, so that `demo_2` comes before `demo_10`."""
    if not 0 < len(group) <= MAX_EPISODES:
        raise ValueError(f"it has {len(group)} episodes; expected 1 to {MAX_EPISODES}")

    def parts(name: str) -> list[str]:
        return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]

    return sorted(group, key=parts)


def is_readable(array: h5py.Dataset) -> bool:
    """Tell whether it holds numbers, texts or encoded pictures."""
    is_text = h5py.check_string_dtype(array.dtype) is not None
    return array.shape is not None and (array.dtype.kind in "biuf" or is_text or is_encoded(array))


def is_encoded(array: h5py.Dataset) -> bool:
    """Tell whether each row is the bytes of a JPEG or PNG file."""
    is_ragged = array.ndim == 1 and h5py.check_vlen_dtype(array.dtype) in (np.uint8, bytes)
    is_padded = (array.ndim, array.dtype) == (2, np.uint8) or (array.ndim, array.dtype.kind) == (
        1,
        "S",
    )
    if not (is_ragged or is_padded) or not array.size:
        return False
    return bytes(read(array, slice(0, 1))[0][:3]) in _SIGNATURES


def read(array: h5py.Dataset, rows: slice = slice(None)) -> Array:
    """Read some rows, or a single value."""
    count = len(range(array.shape[0])[rows]) if array.shape else 1
    if count * math.prod(array.shape[1:]) * array.dtype.itemsize > MAX_ARRAY_BYTES:
        raise ValueError(f"{array.name} is above the limit of {MAX_ARRAY_BYTES} bytes")
    return np.asarray(array[rows] if array.shape else array[()])


def column_of(key: str, name: str, array: h5py.Dataset, *, is_observed: bool) -> Column:
    """Describe an array, for lack of a schema."""
    if is_encoded(array):
        feature = guess("", np.uint8, (8, 8, 3), lambda: np.zeros(0))
        return Column(key, name, "camera", feature, is_encoded=True)
    feature = guess(name, array.dtype, array.shape[1:], lambda: read(array, slice(0, 16)))
    role: StepRole = "observation" if is_observed and feature.kind != "text" else "extra"
    return Column(key, name, "camera" if is_observed and feature.kind == "image" else role, feature)


def attributes_of(node: Any) -> Iterator[tuple[str, Any]]:
    """Give those that hold a value."""
    return ((key, value) for key, value in node.attrs.items() if not isinstance(value, h5py.Empty))


def write(
    group: h5py.Group, arrays: Mapping[str, Array | list[bytes]], about: Mapping[str, Array]
) -> None:
    """Write arrays by their paths, and single values as the group's attributes."""
    key = ""
    try:
        for key, rows in arrays.items():
            if isinstance(rows, list):
                images = group.create_dataset(key, (len(rows),), h5py.vlen_dtype(np.uint8))
                for number, image in enumerate(rows):
                    images[number] = np.frombuffer(image, np.uint8)
            elif rows.dtype == object:
                group.create_dataset(key, data=rows, dtype=h5py.string_dtype())
            elif rows.nbytes < _COMPRESSED_FROM or rows[0].nbytes < 256:
                group.create_dataset(key, data=rows)
            else:
                chunks = (1, *rows.shape[1:])
                group.create_dataset(
                    key, data=rows, chunks=chunks, compression="gzip", compression_opts=1
                )
        for key, value in about.items():
            group.attrs[key] = value.item() if value.dtype == object else value
    except (ValueError, OSError, RuntimeError) as error:
        if getattr(error, "errno", None):
            raise
        raise DataError(f"HDF5 cannot hold {key}: {error}") from None
