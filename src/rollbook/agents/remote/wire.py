"""Messages as msgpack, with arrays as openpi packs them. Unpacking one runs no code."""

from typing import Any

import msgpack
import numpy as np

from rollbook.core.errors import DataError, shorten

MAX_MESSAGE_BYTES = 64 * 2**20
_ARRAY, _SCALAR = b"__ndarray__", b"__npgeneric__"


def pack(message: dict[str, Any]) -> bytes:
    """Make a binary frame."""
    return bytes(msgpack.packb(message, default=_spelt))


def unpack(frame: bytes) -> dict[Any, Any]:
    """Read a binary frame, which must hold a map."""
    try:
        message = msgpack.unpackb(frame, object_hook=_read)
    except (
        msgpack.UnpackException,
        LookupError,
        TypeError,
        ValueError,
        OverflowError,
        SyntaxError,
    ) as error:
        raise DataError(f"a message is no msgpack with arrays: {shorten(error, 120)}") from None
    if not isinstance(message, dict):
        raise DataError(f"a message is {shorten(message)}; expected a map")
    return message


def _spelt(value: Any) -> dict[bytes, Any]:
    if isinstance(value, np.generic):
        return {_SCALAR: True, b"data": value.item(), b"dtype": value.dtype.str}
    about = {b"dtype": value.dtype.str, b"shape": value.shape}
    return {_ARRAY: True, b"data": value.tobytes(), **about}


def _read(found: dict[Any, Any]) -> Any:
    if _ARRAY not in found and _SCALAR not in found:
        return found
    dtype = np.dtype(found[b"dtype"])
    if dtype.kind not in "biufSU":
        raise TypeError(f"arrays of {dtype} are refused")
    if _SCALAR in found:
        return dtype.type(found[b"data"])
    return np.frombuffer(found[b"data"], dtype).reshape(found[b"shape"])
