"""Find the features of a `tf.train.Example` in its shard, so that each can be read in parts.

A record holds a whole episode with all its pictures, and protobuf would parse it in one go. So the
outer layers of the message are walked here, and protobuf is given one feature's values at a time.
"""

import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import DataError
from rollbook.data.formats.rlds import example
from rollbook.data.formats.rlds.example import BYTES_LIST, FLOAT_LIST, INT64_LIST, Values
from rollbook.data.formats.rlds.tfrecord import Record, check_record

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type
_SCANNED_BYTES = 2**20  # of packed integers at a time


class _Part(NamedTuple):
    """One field of a message: its number, and where its content lies in the file."""

    number: int
    start: int
    stop: int
    is_delimited: bool = True


class RowPlaces(NamedTuple):
    """Where each row of a feature lies in its shard."""

    kind: int  # of list: BYTES_LIST, FLOAT_LIST or INT64_LIST
    spans: Array  # (rows, 2): each row's offset and size

    def read(self, record: Record, rows: slice) -> Values:
        """Read some rows: the bytes of each, or all their numbers as one flat array."""
        with record.path.open("rb", buffering=0) as file:
            spans = self.spans[rows].tolist()
            parts = [os.pread(file.fileno(), size, offset) for offset, size in spans]
        if self.kind == BYTES_LIST:
            return parts
        return np.concatenate([example.decode_packed(self.kind, part) for part in parts])


class StoredExample:
    """One record, whose CRC is checked at once. Its methods raise `ValueError` for damage."""

    def __init__(self, record: Record) -> None:
        check_record(record)
        self._record = record
        self._features: dict[str, _Part] = {}
        try:
            with record.path.open("rb") as file:
                whole = _Part(0, record.offset, record.offset + record.size)
                for features in _children(file, whole, 1):
                    for entry in _children(file, features, 1):
                        keys, values = _children(file, entry, 1), _children(file, entry, 2)
                        key = _content(file, keys[-1]).decode() if keys else ""
                        self._features[key] = values[-1] if values else _Part(2, 0, 0)
        except ValueError as error:
            raise DataError(f"{record} is not a tf.train.Example: {error}") from None

    def __contains__(self, key: str) -> bool:
        return key in self._features

    def values(self, key: str) -> Values:
        """Read all values of a feature."""
        with self._record.path.open("rb") as file:
            return example.decode_feature(_content(file, self._features[key]))

    def places(self, key: str, row_size: int) -> RowPlaces | None:
        """Find a feature's rows: one bytes value each, or `row_size` numbers.

        None if it is not stored as TensorFlow stores it, in one list with its numbers packed.
        """
        with self._record.path.open("rb") as file:
            lists = list(_parts(file, self._features[key]))
            if len(lists) != 1 or not lists[0].is_delimited:
                return None
            kind = lists[0].number
            if kind == BYTES_LIST:
                spans = [(p.start, p.stop - p.start) for p in _children(file, lists[0], 1)]
                return RowPlaces(kind, np.array(spans, np.int64).reshape(-1, 2))
            packed = next(_parts(file, lists[0]), None)
            if not packed or not packed.is_delimited or packed.stop != lists[0].stop:
                return None
            if kind == FLOAT_LIST:
                ends = np.arange(packed.start, packed.stop + 1, 4 * row_size)
            elif kind == INT64_LIST:
                ends = np.r_[packed.start, _ends_of_integer_rows(file, packed, row_size)]
            else:
                return None
        if ends[-1] != packed.stop:
            raise ValueError(f"its numbers do not divide into rows of {row_size}")
        return RowPlaces(kind, np.c_[ends[:-1], np.diff(ends)])


def _ends_of_integer_rows(file: BinaryIO, packed: _Part, row_size: int) -> Array:
    """Find where every `row_size`th varint ends. Only a varint's last byte is below 128."""
    found, seen = [np.empty(0, np.int64)], 0
    for start in range(packed.start, packed.stop, _SCANNED_BYTES):
        block = _content(file, _Part(1, start, min(start + _SCANNED_BYTES, packed.stop)))
        ends = start + 1 + np.flatnonzero(np.frombuffer(block, np.uint8) < 128)
        found.append(ends[(row_size - 1 - seen) % row_size :: row_size].copy())
        seen += len(ends)
    return np.concatenate(found)


def _children(file: BinaryIO, message: _Part, number: int) -> list[_Part]:
    return [part for part in _parts(file, message) if part.number == number and part.is_delimited]


def _parts(file: BinaryIO, message: _Part) -> Iterator[_Part]:
    """Walk the fields of a message, reading none of their content."""
    position = message.start
    while position < message.stop:
        file.seek(position)
        number, wire_type = divmod(_read_varint(file), 8)
        if wire_type == _DELIMITED:
            size = _read_varint(file)
        elif wire_type == _VARINT:
            size = 0
            _read_varint(file)
        elif (size := _FIXED_BYTES.get(wire_type, -1)) < 0:
            raise ValueError(f"a field has the wire type {wire_type}")
        start = file.tell()
        if not number or (position := start + size) > message.stop:
            raise ValueError("a field does not fit into its message")
        yield _Part(number, start, position, wire_type == _DELIMITED)


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise ValueError("a number has no end")


def _content(file: BinaryIO, part: _Part) -> bytes:
    file.seek(part.start)
    return file.read(part.stop - part.start)
