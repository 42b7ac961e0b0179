"""Read rows of a zarr array. Unlike zarr, this notices lost chunks and refuses unsafe codecs."""

import functools
import hashlib
import json
import math
import re
import zipfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, Protocol, TypeAlias, cast

import numpy as np

from rollbook.core import lazy
from rollbook.core.digests import FileDigests, cached
from rollbook.core.documents import read_json
from rollbook.core.episode import Array
from rollbook.core.errors import DataError, shorten
from rollbook.data.formats.refusals import pointer_message
from rollbook.data.formats.store import codecs

Folder: TypeAlias = Path | zipfile.Path

MAX_CHUNK_BYTES = 2**30
_DIGEST_BYTES = 12
# Rows that share chunks are decoded and kept together, unless they take more than this.
_MOST_KEPT_BYTES = 2**26

# numcodecs also offers `pickle`, which would run code from the data.
_SAFE_COMPRESSORS = ("zstd", "blosc", "lz4", "zlib", "gzip", "bz2", "lzma")
_SAFE_FILTERS = ("vlen-utf8", "delta", "shuffle")
_FORMAT_3_CODECS = ("bytes", "transpose", "crc32c", "sharding_indexed")
_FORMAT_3_TEXTS = ("string", "fixed_length_utf32", "null_terminated_bytes")
# As UMI and Diffusion Policy keep pictures, by the function of imagecodecs that decodes each.
_PICTURE_CODECS = {f"imagecodecs_{name}": f"{name}_decode" for name in ("jpegxl", "jpeg2k")}


class UnreadableError(DataError):
    """An array holds neither numbers nor text."""


class Rows(Protocol):
    """An array on disk."""

    def read(self, start: int, stop: int, *, keep: bool = True) -> Array:
        """Read rows `start` to `stop`."""


class StoredArray:
    """An array in a store. It keeps its last chunk, so reading in order decodes each once."""

    def __init__(self, store: Folder, name: str, *, may_be_sparse: bool = False) -> None:
        """With `may_be_sparse`, an absent chunk is one that its writer left out for being blank."""
        self.name = name
        self._folder, self._may_be_sparse = store / name, may_be_sparse
        self._format = 2 if (self._folder / ".zarray").is_file() else 3
        header = self._folder / (".zarray" if self._format == 2 else "zarr.json")
        if not header.is_file():
            raise DataError(f"{store} has no array {name}")
        try:
            self._header = read_json(cast(Path, header), DataError)
            self._decoder, self._is_own = None, False
            if self._format == 2:
                self._decoder = _check_header(self._header, header)
                self._is_own = codecs.is_own(self._header) and isinstance(store, Path)
            else:
                _check_format_3_header(self._header, header)
            shape, chunks, dtype = (
                (self._header["shape"], self._header["chunks"], np.dtype(self._header["dtype"]))
                if self._is_own
                else (self._array.shape, self._array.chunks, self._array.dtype)
            )
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise DataError(f"{header} is not usable: {error}") from None
        self.shape: tuple[int, ...] = tuple(shape)
        is_text = dtype.kind not in "biuf"
        self.dtype = np.dtype(object) if is_text else dtype.newbyteorder("=")
        if not may_be_sparse and not self.shape:
            raise DataError(f"{header} does not describe rows")
        if 0 in chunks:
            raise DataError(f"{header} claims chunks of no size")
        self._rows = chunks[0] if chunks else 1
        row_bytes = math.prod(map(max, self.shape[1:], chunks[1:])) * dtype.itemsize
        self._keeps_chunks = (
            self._rows * row_bytes <= _MOST_KEPT_BYTES or tuple(chunks[1:]) == self.shape[1:]
        )
        if max(row_bytes, math.prod(chunks) * dtype.itemsize) > MAX_CHUNK_BYTES:
            raise DataError(f"{header} claims chunks above the limit of {MAX_CHUNK_BYTES} bytes")
        self._cached: tuple[int, Array] = (-1, np.empty(0))
        self._hashed = -1, b""  # likewise, the digests of a chunk's rows

    @functools.cached_property
    def _array(self) -> Any:
        header = self._header | {"compressor": None} if self._decoder else None
        return _open(self._folder, header, self._format)

    def read(self, start: int, stop: int, *, keep: bool = True) -> Array:
        """Read rows `start` to `stop`, at least one. Without `keep`, no chunk stays in memory."""
        if self._may_be_sparse and not self._keeps_chunks:
            return self._read_through_zarr(slice(start, stop))
        size, rows = self._rows, np.empty((stop - start, *self.shape[1:]), self.dtype)
        keep |= rows.nbytes > lazy.PIECE_BYTES // 2  # a piece of an episode, which the next follows
        for index in range(start // size, math.ceil(stop / size)):
            low, high = max(start, index * size), min(stop, (index + 1) * size)
            chunk = self._chunk(index, keep)
            rows[low - start : high - start] = chunk[low - index * size : high - index * size]
        return rows

    def whole(self) -> Array:
        """Read the whole array, which may be a single value."""
        if self.shape:
            return self.read(0, self.shape[0])
        return self._read_through_zarr(...)

    def _read_through_zarr(self, rows: Any) -> Array:
        try:
            return np.asarray(self._array[rows], self.dtype)
        except Exception as error:  # each compressor has errors of its own
            raise DataError(f"{self._folder} is damaged: {error}") from None

    def absent(self, start: int, stop: int) -> Iterator[tuple[int, int, str]]:
        """List the chunks within some rows that have no file: their rows, and that file."""
        size, *others = self._file_shape
        sides = zip(self.shape[1:], others, strict=True)
        across = [range(math.ceil(side / chunk)) for side, chunk in sides]
        for place in product(range(start // size, math.ceil(stop / size)), *across):
            if not (self._folder / (key := self._key_at(place))).is_file():
                first = place[0] * size
                yield first, min(first + size, self.shape[0]), f"{self.name}/{key}"

    def stored_as(self, start: int, stop: int, digests: FileDigests) -> object:
        """Name the files of rows `start` to `stop`. None if each chunk is not one plain file."""
        if not self._has_plain_files:
            return None
        chunks = range(start // self._rows, math.ceil(stop / self._rows))
        return [start % self._rows, stop - start, [self._name_chunk(n, digests) for n in chunks]]

    def row_digests(self, start: int, stop: int, digests: FileDigests) -> bytes | None:
        """Hash each of rows `start` to `stop`, or give None as `stored_as` does.

        Unlike that, it is the same wherever the rows lie. A chunk is decoded for it only once.
        """
        if not self._has_plain_files:
            return None

        chunks = range(start // self._rows, math.ceil(stop / self._rows))
        found = b"".join(self._digests_in(index, digests) for index in chunks)
        return found[start % self._rows * _DIGEST_BYTES :][: (stop - start) * _DIGEST_BYTES]

    def _digests_in(self, index: int, digests: FileDigests) -> bytes:
        def hash_rows() -> bytes:
            rows = np.ascontiguousarray(self._chunk(index, keep=False), self.dtype)
            return b"".join(hashlib.sha256(row.data).digest()[:_DIGEST_BYTES] for row in rows)

        if self._hashed[0] != index:
            self._hashed = index, cached(["rows", self._name_chunk(index, digests)], hash_rows)
        return self._hashed[1]

    @property
    def _has_plain_files(self) -> bool:
        is_whole = self._format == 2 and self._header["chunks"][1:] == self._header["shape"][1:]
        return is_whole and isinstance(self._folder, Path) and self.dtype != object

    def _name_chunk(self, index: int, digests: FileDigests) -> list[str | None]:
        file = cast(Path, self._folder / self._chunk_key(index))
        rows = min(self.shape[0] - index * self._rows, self._rows)
        header = self._header | {"shape": (rows, *self.shape[1:])}
        return [repr(header), digests.of(file) if file.is_file() else None]

    def is_dense_around(self, first: int, last: int) -> bool:
        """Tell whether the nearest stored rows before and after these hold more than blanks."""
        while first > 0 and any(self.absent(first - 1, first)):
            first -= self._file_shape[0]
        while last < self.shape[0] and any(self.absent(last, last + 1)):
            last += self._file_shape[0]
        rows = [
            self.read(r, r + 1, keep=False) for r in (first - 1, last) if 0 <= r < self.shape[0]
        ]
        return bool(rows) and all(np.any(row != (self._array.fill_value or 0)) for row in rows)

    @property
    def _file_shape(self) -> tuple[int, ...]:
        """The part of the array that one file holds: a chunk, or in format 3 a shard of them."""
        if self._is_own:
            return tuple(self._header["chunks"])
        return tuple(self._array.shards or self._array.chunks)

    def _decode(self, path: Folder, index: int) -> Array:
        if self._is_own and path.is_file():
            return codecs.decode(path.read_bytes(), self._header)
        if not self._decoder or not path.is_file():
            return np.asarray(self._array[index * self._rows : (index + 1) * self._rows])
        import imagecodecs

        # With `out`, a file that claims another size is refused before it is decoded.
        rows = np.empty((self._rows, *self.shape[1:]), self.dtype)
        getattr(imagecodecs, self._decoder)(path.read_bytes(), out=np.squeeze(rows), numthreads=1)
        return rows

    def _chunk_key(self, index: int) -> str:
        return self._key_at((index, *[0] * (len(self.shape) - 1)))

    def _key_at(self, coordinates: tuple[int, ...]) -> str:
        if self._is_own:
            return "/".join(map(str, coordinates))
        return str(self._array.metadata.encode_chunk_key(coordinates))

    def _chunk(self, index: int, keep: bool) -> Array:
        cached_index, rows = self._cached  # one read, since another thread may replace it
        if cached_index != index:
            path = self._folder / self._chunk_key(index)
            if not self._may_be_sparse and not path.is_file():
                raise DataError(f"the chunk {path} is missing")
            try:
                rows = self._decode(path, index)
            except Exception as error:  # each compressor has errors of its own
                cause = pointer_message(path) if isinstance(path, Path) else None
                raise DataError(cause or f"the chunk {path} is damaged: {error}") from None
            if keep:
                self._cached = (index, rows)
        return rows


def read_observed(steps: Rows, final: Rows | None, bounds: Array, index: int, rows: slice) -> Array:
    """Read some rows of an episode, whose final observation lies in an array of its own."""
    first, length = int(bounds[index]), int(bounds[index + 1] - bounds[index])
    start, stop, _ = rows.indices(length + (final is not None))
    # A reader of whole episodes will want the same chunks next. One that picks rows will not.
    keep = rows.stop is None
    parts = []
    if start < length:
        parts.append(steps.read(first + start, first + min(stop, length), keep=keep))
    if final is not None and stop > length:
        parts.append(final.read(index, index + 1, keep=keep))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _open(folder: Folder, header: Any, zarr_format: Any) -> Any:
    """Open an array with zarr. Given a `header`, make an empty one in memory that has it."""
    import zarr
    from zarr.buffer import default_buffer_prototype
    from zarr.storage import MemoryStore, ZipStore

    if header:
        plain = default_buffer_prototype().buffer.from_bytes(json.dumps(header).encode())
        return zarr.open_array(
            MemoryStore({".zarray": plain}, read_only=True), mode="r", zarr_format=2
        )
    if isinstance(folder, Path):
        opened = zarr.open_array(folder, mode="r", zarr_format=zarr_format)
    else:
        archive = ZipStore(str(folder.root.filename), mode="r")
        opened = zarr.open_array(
            archive, path=folder.at.strip("/"), mode="r", zarr_format=zarr_format
        )
    return opened


def _check_format_3_header(header: dict[str, Any], path: Folder) -> None:
    """Refuse codecs that could run code, also within shards."""
    kind = header["data_type"]
    kind = kind["name"] if isinstance(kind, dict) else kind
    if kind not in _FORMAT_3_TEXTS and not re.fullmatch(r"bool|(u?int|float)\d+", kind):
        raise UnreadableError(f"{path} describes neither numbers nor text")
    safe, waiting = (*_FORMAT_3_CODECS, *_SAFE_COMPRESSORS, *_SAFE_FILTERS), list(header["codecs"])
    while waiting:
        codec = waiting.pop()
        if (name := codec["name"].removeprefix("numcodecs.")) not in safe:
            raise ValueError(f"the codec {shorten(name)} is not one of {safe}")
        options = codec.get("configuration") or {}
        waiting += [*options.get("codecs", ()), *options.get("index_codecs", ())]


def _check_header(header: dict[str, Any], path: Folder) -> str | None:
    """Refuse codecs that could run code. Name the decoder, if the chunks are pictures."""
    dtype, filters = header["dtype"], [codec["id"] for codec in header.get("filters") or ()]
    is_text = dtype == "|O" and filters == ["vlen-utf8"]
    if not isinstance(dtype, str) or not (is_text or np.dtype(dtype).kind in "biufUS"):
        raise UnreadableError(f"{path} describes neither numbers nor text")
    if unsafe := set(filters) - set(_SAFE_FILTERS):
        raise ValueError(f"of filters rollbook runs {_SAFE_FILTERS}, found {shorten(min(unsafe))}")
    compressor = header.get("compressor")
    name = str(compressor.get("id") if isinstance(compressor, dict) else compressor)
    if name in _PICTURE_CODECS and not filters and header["chunks"][1:] == header["shape"][1:]:
        return _PICTURE_CODECS[name]
    if compressor is not None and name not in _SAFE_COMPRESSORS:
        raise ValueError(f"the compressor {shorten(name)} is not one of {_SAFE_COMPRESSORS}")
    return None
