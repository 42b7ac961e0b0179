"""How the chunks of rollbook's own arrays are packed. Any zarr reader unpacks them too."""

import struct
from collections.abc import Mapping
from typing import Any, BinaryIO

import numcodecs
import numpy as np

from rollbook.core.episode import Array

# Not Blosc, whose bytes depend on how its threads were scheduled. Level 3 would save a
# quarter of the size, and take two and a half times as long.
_ZSTD = numcodecs.Zstd(level=1)
# Without numcodecs' `checksum`, which older versions of it refuse.
ZSTD = {"id": _ZSTD.codec_id, "level": _ZSTD.level}
TEXT, FILES = {"id": "vlen-utf8"}, {"id": "vlen-bytes"}
DELTA = {"id": "delta", "dtype": "|u1", "astype": "|u1"}  # each byte less the one before it


def encode(chunk: Array, header: Mapping[str, Any]) -> bytes:
    """Pack a chunk as its array's `header` says."""
    for codec in header["filters"] or ():
        chunk = numcodecs.get_codec(codec).encode(chunk)
    return bytes(_ZSTD.encode(chunk) if header["compressor"] else chunk)


def is_own(header: Mapping[str, Any]) -> bool:
    """Tell whether `decode` can read an array's chunks."""
    is_plain = header.get("filters") is None and np.dtype(header["dtype"]).kind in "biuf"
    return (
        (header.get("compressor"), header.get("order"), header.get("zarr_format")) == (ZSTD, "C", 2)
        and (is_plain or (header["filters"], header["dtype"]) == ([DELTA], "|u1"))
        and header.get("dimension_separator") == "/"
        and len(header["chunks"]) == len(header["shape"]) > 0
        and header["chunks"][1:] == header["shape"][1:]
        and all(type(side) is int and side > 0 for side in (*header["chunks"], *header["shape"]))
    )


def decode(packed: bytes, header: Mapping[str, Any]) -> Array:
    """Unpack a chunk of numbers, faster than zarr: see `benchmarks/store_headers.py`."""
    chunk = np.empty(header["chunks"], header["dtype"])
    flat = chunk.reshape(-1).view(np.uint8)
    from imagecodecs import delta_decode, zstd_decode

    if len(zstd_decode(packed, out=flat.data)) != len(flat):
        raise ValueError(f"it holds fewer than {len(flat)} bytes")
    if header["filters"]:
        delta_decode(flat, out=flat)
    return chunk


def file_spans(chunk: BinaryIO, count: int) -> Array:
    """Give the start and the length of each of the `count` files in a chunk of `FILES`."""
    spans, size = np.empty((count, 2), np.int64), chunk.seek(0, 2)
    place = chunk.seek(0) + 4
    if chunk.read(4) != struct.pack("<I", count):
        raise ValueError(f"it does not hold {count} pictures")
    for span in spans:
        span[:] = place + 4, int.from_bytes(chunk.read(4), "little")
        if (place := chunk.seek(int(span.sum()))) > size:
            raise ValueError("it is cut short")
    return spans
