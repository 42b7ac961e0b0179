"""TFRecord framing: a length and a payload, each followed by its masked CRC32C."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import google_crc32c

from rollbook.core.errors import DataError

MAX_RECORD_BYTES = 2**31 - 1  # protobuf's own limit
BLOCK_BYTES = 2**20  # of a payload that are held at a time

_MASK_DELTA = 0xA282EAD8
_LENGTH_BYTES, _CRC_BYTES = 8, 4


class Record(NamedTuple):
    """Where a record's payload lies."""

    path: Path
    number: int
    offset: int
    size: int

    def __str__(self) -> str:
        return f"{self.path}, record {self.number}"


def write_record(file: BinaryIO, size: int, blocks: Iterable[bytes]) -> int:
    """Append one record, whose payload of `size` bytes comes in `blocks`. Give its offset."""
    length, crc = struct.pack("<Q", size), 0
    file.write(length + _masked(google_crc32c.value(length)))
    offset = file.tell()
    for block in blocks:
        file.write(block)
        crc = google_crc32c.extend(crc, block)
    file.write(_masked(crc))
    return offset


def walk_records(path: Path) -> Iterator[Record]:
    """Walk a shard from length to length, reading no payload."""
    number, end = 0, path.stat().st_size
    with path.open("rb") as file:
        while length := file.read(_LENGTH_BYTES):
            checksum, size = file.read(_CRC_BYTES), int.from_bytes(length, "little")
            record = Record(path, number, file.tell(), size)
            if len(checksum) < _CRC_BYTES:
                raise DataError(f"{record}: the shard is truncated inside the record's header")
            if size > MAX_RECORD_BYTES:
                raise DataError(
                    f"{record}: it claims {size} bytes; the limit is {MAX_RECORD_BYTES}"
                )
            if checksum != _masked(google_crc32c.value(length)):
                raise DataError(f"{record}: the CRC of its length does not match")
            if record.offset + size + _CRC_BYTES > end:
                raise DataError(
                    f"{record}: the shard is truncated; the record claims {size} bytes, "
                    f"and {end - record.offset} are left"
                )
            yield record
            number += 1
            file.seek(size + _CRC_BYTES, 1)


def check_record(record: Record) -> None:
    """Raise a `DataError` if a record's payload does not match its CRC."""
    with record.path.open("rb") as file:
        file.seek(record.offset)
        crc = 0
        for done in range(0, record.size, BLOCK_BYTES):
            crc = google_crc32c.extend(crc, file.read(min(BLOCK_BYTES, record.size - done)))
        if file.read(_CRC_BYTES) != _masked(crc):
            raise DataError(f"{record}: the CRC of its data does not match")


def _masked(crc: int) -> bytes:
    return struct.pack("<I", ((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF)
