"""TFRecord framing: a length and a payload, each followed by its masked CRC32C."""

import struct
from typing import BinaryIO

import google_crc32c

_MASK_DELTA = 0xA282EAD8


def write_record(file: BinaryIO, payload: bytes) -> None:
    """Append one record."""
    length = struct.pack("<Q", len(payload))
    file.writelines((length, _checksum(length), payload, _checksum(payload)))


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF)
