"""The `tf.train.Example` message, declared here so that protobuf can code it without TensorFlow."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from google.protobuf.message import DecodeError

from rollbook.core.episode import Array
from rollbook.core.errors import DataError
from rollbook.core.lazy import LazyRows, pieces
from rollbook.data.formats.rlds.messages import MANY, ONE, Field, message_classes
from rollbook.data.formats.rlds.tfrecord import BLOCK_BYTES, MAX_RECORD_BYTES

Values = Array | list[bytes]
BYTES_LIST, FLOAT_LIST, INT64_LIST = 1, 2, 3  # the fields of a `Feature`

_HELD_BYTES = 2**24  # of an encoded example; a larger one goes to a temporary file
_INTEGERS_AT_ONCE = 2**18
# An `Example` holds `Features` as its field 1, which holds an entry for each feature as its field
# 1. An entry has the key as its field 1, and a `Feature` as its field 2.
_MESSAGES = {
    "BytesList": {1: ("value", MANY, Field.TYPE_BYTES)},
    "FloatList": {1: ("value", MANY, Field.TYPE_FLOAT)},
    "Int64List": {1: ("value", MANY, Field.TYPE_INT64)},
    "Feature": {
        BYTES_LIST: ("bytes_list", ONE, "BytesList"),
        FLOAT_LIST: ("float_list", ONE, "FloatList"),
        INT64_LIST: ("int64_list", ONE, "Int64List"),
    },
}
_CLASSES = message_classes(_MESSAGES, syntax="proto3")
_Feature, _Int64List = _CLASSES["Feature"], _CLASSES["Int64List"]


class EncodedExample:
    """A serialised example. Iterating gives its bytes in blocks, and `size` is their number.

    Each message starts with its length, so the values are encoded first, into a temporary file.
    """

    def __init__(
        self, features: Mapping[str, Array | Iterable[bytes]], folder: Path | None = None
    ) -> None:
        """Encode features, each flattened, into a file in `folder`. Bools count as integers."""
        place = str(folder) if folder else None
        self._values = tempfile.SpooledTemporaryFile(_HELD_BYTES, dir=place)  # noqa: SIM115
        self._entries: list[tuple[bytes, int]] = []  # each one's head, and its values' size
        for key, values in sorted(features.items()):
            kind, start = _kind_of(values), self._values.tell()
            for block in _encode_values(kind, values):
                self._values.write(block)
                self._check_size(self._values.tell())
            size = self._values.tell() - start
            head = b"" if kind == BYTES_LIST else _head(1, size)
            head = _wrapped(2, _wrapped(kind, head, size), size)
            head = _wrapped(1, _wrapped(1, key.encode()) + head, size)
            self._entries.append((head, size))
        entries = sum(len(head) + size for head, size in self._entries)
        self._head = _head(1, entries)
        self.size = len(self._head) + entries
        self._check_size(self.size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._values.close()

    def __iter__(self) -> Iterator[bytes]:
        self._values.seek(0)
        yield self._head
        for head, size in self._entries:
            yield head
            for done in range(0, size, BLOCK_BYTES):
                yield self._values.read(min(BLOCK_BYTES, size - done))

    def _check_size(self, size: int) -> None:
        if size > MAX_RECORD_BYTES:
            self._values.close()
            raise DataError(
                "an episode takes more than 2 GiB, which is the most that TensorFlow reads as one "
                "RLDS record; lower --jpeg-quality, resize the pictures, or export to LeRobot"
            )


def decode_feature(content: bytes) -> Values:
    """Parse a `Feature`. Raises `ValueError` if it is none."""
    try:
        feature = _Feature.FromString(content)
    except DecodeError as error:
        raise ValueError(str(error)) from None
    if feature.HasField("bytes_list"):
        return list(feature.bytes_list.value)
    if feature.HasField("float_list"):
        return np.array(feature.float_list.value, np.float32)
    return np.array(feature.int64_list.value, np.int64)


def decode_packed(kind: int, packed: bytes) -> Array:
    """Parse a stretch of the numbers in a FLOAT_LIST or an INT64_LIST."""
    if kind == FLOAT_LIST:
        return np.frombuffer(packed, "<f4")
    return np.asarray(decode_feature(_wrapped(kind, _wrapped(1, packed))))


def _kind_of(values: Array | Iterable[bytes]) -> int:
    if not isinstance(values, np.ndarray | LazyRows):
        return BYTES_LIST
    return FLOAT_LIST if values.dtype.kind == "f" else INT64_LIST


def _encode_values(kind: int, values: Any) -> Iterator[bytes]:
    """Yield the content of a list of bytes, or the packed numbers of any other."""
    if kind == BYTES_LIST:
        yield from (_wrapped(1, value) for value in values)
    elif kind == FLOAT_LIST:
        yield from (piece.astype("<f4").tobytes() for piece in pieces(values))
    else:
        for flat in map(np.ravel, pieces(values)):
            for start in range(0, len(flat), _INTEGERS_AT_ONCE):
                yield _pack_integers(flat[start : start + _INTEGERS_AT_ONCE])


def _pack_integers(numbers: Array) -> bytes:
    message: bytes = _Int64List(value=numbers.astype(np.int64).tolist()).SerializeToString()
    # It starts with a tag of one byte and a length, whose last byte alone is below 128.
    length_end = next(place for place in range(1, len(message)) if message[place] < 128)
    return message[length_end + 1 :]


def _wrapped(number: int, content: bytes, following: int = 0) -> bytes:
    """Make a field of `content`, and of `following` more bytes that the caller appends."""
    return _head(number, len(content) + following) + content


def _head(number: int, size: int) -> bytes:
    """Give the tag and the length that come before a field's content."""
    head = [number << 3 | 2]
    while size >= 128:
        size, low = divmod(size, 128)
        head.append(low | 128)
    return bytes([*head, size])
