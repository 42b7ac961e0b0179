"""A replay folder: its listing, its two side files, and its records one at a time."""

import os
import re
import tokenize
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.artifacts.ownership import OWNER_MARK
from rollbook.core.episode import Array
from rollbook.core.errors import DataError, UsageError
from rollbook.core.pickles import MAX_OPCODES, ZIP_FAULTS, read_pickle
from rollbook.core.progress import progress
from rollbook.data.formats.yarr.layout import (
    FINAL,
    INDEX_FILE,
    INFO_FILE,
    ORDINARY,
    PACK_FILE,
    SUFFIX,
    TERMINAL,
    Index,
)

_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")


class ReplayFolder:
    """A replay folder. Constructing it lists the records, and opens none."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise UsageError(f"{path} {'is not a folder' if path.exists() else 'does not exist'}")
        self.path = path
        self.named: list[str] = []  # such as initial.replay
        sizes = {}
        with os.scandir(path) as entries:
            for entry in entries:
                # macOS leaves a ._ twin of each file on foreign file systems.
                if not entry.name.endswith(SUFFIX) or entry.name.startswith("._"):
                    continue
                if _NUMBER.fullmatch(stem := entry.name.removesuffix(SUFFIX)):
                    sizes[int(stem)] = entry.stat().st_size if entry.is_file() else 0
                else:
                    self.named.append(entry.name)
        self._pack = _open_pack(path / PACK_FILE) if (path / PACK_FILE).is_file() else None
        self._packed = set()
        for member in self._pack.root.infolist() if self._pack else ():
            if (
                _NUMBER.fullmatch(stem := member.filename.removesuffix(SUFFIX))
                and int(stem) not in sizes
            ):
                sizes[int(stem)] = member.file_size
                self._packed.add(stem)
        self.is_packed = self._pack is not None
        self.named.sort()
        self.sizes = dict(sorted(sizes.items()))  # bytes, by record number
        self.is_ours = (path / OWNER_MARK).exists()

    def file(self, name: int | str) -> Path | zipfile.Path:
        """Give the path of a record, by its number or its name."""
        return (
            self._pack if self._pack and str(name) in self._packed else self.path
        ) / f"{name}{SUFFIX}"

    def record(self, name: int | str) -> dict[Any, Any]:
        """Read a record."""
        record = read_pickle(self.file(name))
        if not isinstance(record, dict):
            raise DataError(f"{self.file(name)} holds a {type(record).__name__}, not a dict")
        return record

    def read_terminals(self) -> tuple[dict[int, int], list[str]]:
        """Open every record. Give the terminal values, and why any record has none."""
        found, faults = {}, []
        with progress("read records", len(self.sizes)) as advance:
            for number in self.sizes:
                try:
                    found[number] = self.terminal_of(number)
                except DataError as error:
                    faults.append(str(error))
                advance(1)
        return found, faults

    def terminal_of(self, number: int) -> int:
        """Read a record's own terminal value."""
        terminal = integer(self.record(number).get("terminal"))
        if terminal is None or terminal not in (ORDINARY, TERMINAL, FINAL):
            raise DataError(f"{self.file(number)} has no `terminal` of 0, 1 or -1")
        return terminal

    def terminals(self) -> Array | None:
        """Read each record's terminal value from the side file, if there is one."""
        path = self.path / INFO_FILE
        if not path.is_file():
            return None
        try:
            values = np.lib.format.open_memmap(path, "r")  # which never unpickles
        except (ValueError, OSError, OverflowError, TypeError, tokenize.TokenError) as error:
            raise DataError(f"cannot read {path}: {error}") from None
        if values.ndim != 1 or values.dtype.kind not in "biuf":
            raise DataError(f"{path} is {values.dtype} {values.shape}; expected a row of numbers")
        if not (is_known := np.isin(values, (ORDINARY, TERMINAL, FINAL))).all():
            first = is_known.argmin()
            raise DataError(f"{path}: entry {first} is {values[first]}; expected 0, 1 or -1")
        return np.array(values, np.int8)

    def index(self) -> Index | None:
        """Read the index as it was written, if there is one."""
        path = self.path / INDEX_FILE
        if not path.exists():
            return None
        stored, room = read_pickle(path), MAX_OPCODES
        index: Index = {}
        try:
            for demo, frames in stored.items():
                index[_whole(demo)] = {}
                for frame, numbers in frames.items():
                    if (room := room - 1 - len(numbers)) < 0:
                        raise DataError(f"{path} lists more than {MAX_OPCODES} records")
                    index[_whole(demo)][_whole(frame)] = [_whole(number) for number in numbers]
        except (AttributeError, TypeError):
            raise DataError(f"{path} is not {{demo: {{initial frame: [record, ...]}}}}") from None
        return index


def integer(value: Any) -> int | None:
    """Give a whole number however a writer boxed it, or None for anything else."""
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    is_whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
    return int(value) if is_whole else None


def _whole(value: Any) -> int:
    number = integer(value)
    if number is None:
        raise TypeError
    return number


def _open_pack(path: Path) -> zipfile.Path:
    try:
        return zipfile.Path(path)
    except (*ZIP_FAULTS, OSError, ValueError) as error:
        raise DataError(f"{path} is damaged: {error}") from None
