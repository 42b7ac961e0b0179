"""Messages as msgpack, with arrays as openpi packs them.

Unpacking one runs no code, and its time and memory are bounded by the limits here.
"""

import math
import re
from typing import Any

import msgpack
import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import DataError, shorten

MAX_MESSAGE_BYTES = 64 * 2**20
MAX_VALUES = 2**20  # in all lists and maps of a message together; a packed array counts as a few
MAX_DEPTH = 32

_ARRAY, _SCALAR = b"__ndarray__", b"__npgeneric__"
_SIMPLE_DTYPE = re.compile(r"[<>|=]?[\w?]{1,16}")
# The first bytes of msgpack's maps and lists.
_MAP_MARKS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_LIST_MARKS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])


def pack(message: dict[str, Any]) -> bytes:
    """Make a binary frame."""
    return bytes(msgpack.packb(message, default=_encode_array))


def unpack(frame: bytes, max_values: int = MAX_VALUES) -> dict[Any, Any]:
    """Read a binary frame, which must hold a map with at most `max_values` values in all."""
    try:
        _check_size(frame, max_values)
        message = msgpack.unpackb(frame, object_hook=_decode_array)
    except (msgpack.UnpackException, LookupError, TypeError, ValueError, OverflowError) as error:
        raise DataError(f"a message is no msgpack with arrays: {shorten(error, 120)}") from None
    if not isinstance(message, dict):
        raise DataError(f"a message is {shorten(message)}; expected a map")
    return message


def as_array(value: Any, name: str) -> Array:
    """Turn one value of an unpacked message into an array. `name` is its key, for errors.

    Texts stay Python objects, since numpy would pad each one in a list to the longest.
    """
    leaves = [value]
    while any(isinstance(each, list) for each in leaves):
        leaves = [leaf for each in leaves for leaf in (each if isinstance(each, list) else [each])]
    arrays = [each for each in leaves if isinstance(each, np.ndarray)]
    is_numeric = all(each.dtype.kind in "biuf" for each in arrays) and all(
        issubclass(kind, int | float | np.number | np.bool_ | np.ndarray)
        for kind in set(map(type, leaves))
    )
    is_uniform = len(arrays) == len(leaves) and len({each.dtype for each in arrays}) == 1
    if arrays and isinstance(value, list) and not (is_numeric and is_uniform):
        raise DataError(f"{name} is a list with arrays, so all must be numbers of one type")
    try:
        return np.array(value, None if is_numeric or arrays else object)
    except ValueError:
        raise DataError(f"{name} is a list whose rows differ in length") from None


def _check_size(frame: bytes, max_values: int) -> None:
    """Count values by their headers, before building any: one byte can stand for a whole list."""
    reader = msgpack.Unpacker(max_buffer_size=len(frame) + 1)
    reader.feed(frame)
    total, unread = 0, [1]  # values still to come at each level of nesting
    while unread:
        if not unread[-1]:
            unread.pop()
            continue
        unread[-1] -= 1
        mark = frame[reader.tell()]
        if mark in _MAP_MARKS:
            unread.append(2 * reader.read_map_header())
        elif mark in _LIST_MARKS:
            unread.append(reader.read_array_header())
        else:
            reader.skip()
            continue
        total += unread[-1]
        if total > max_values:
            raise DataError(
                f"a message has more than the limit of {max_values:,} values in lists and maps; "
                "send numpy arrays instead"
            )
        if len(unread) - 1 > MAX_DEPTH:
            raise DataError(f"a message is nested deeper than the limit of {MAX_DEPTH}")


def _encode_array(value: Any) -> dict[bytes, Any]:
    if isinstance(value, np.generic):
        return {_SCALAR: True, b"data": value.item(), b"dtype": value.dtype.str}
    about = {b"dtype": value.dtype.str, b"shape": value.shape}
    return {_ARRAY: True, b"data": value.tobytes(), **about}


def _decode_array(found: dict[Any, Any]) -> Any:
    if _ARRAY not in found and _SCALAR not in found:
        return found
    name, data = found[b"dtype"], found[b"data"]
    name = name.decode() if isinstance(name, bytes) else name
    if not isinstance(name, str) or not _SIMPLE_DTYPE.fullmatch(name):
        raise TypeError(f"arrays of {shorten(name)} are refused")
    dtype = np.dtype(name)
    if dtype.kind not in "biufSU":
        raise TypeError(f"arrays of {dtype} are refused")
    if _SCALAR in found:
        # Given a number, numpy's type for bytes would allocate so many.
        if not isinstance(data, str | bytes if dtype.kind in "SU" else int | float):
            raise TypeError(f"{shorten(data)} is no scalar of {dtype}")
        return dtype.type(data)
    array = np.frombuffer(data, dtype).reshape(found[b"shape"])
    if math.prod(max(side, 1) for side in array.shape) > MAX_MESSAGE_BYTES:
        raise ValueError(f"an empty array has the shape {array.shape}")
    return array
