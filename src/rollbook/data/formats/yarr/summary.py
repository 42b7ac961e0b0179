"""What is in a replay folder. With both side files at hand, no record is opened."""

import functools
from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from rollbook.core.errors import DataError
from rollbook.data.formats.yarr.folder import ReplayFolder, integer
from rollbook.data.formats.yarr.layout import (
    FINAL,
    INDEX_FILE,
    INFO_FILE,
    ORDINARY,
    TERMINAL,
    Index,
)

_MOST_LISTED = 10
# Without an index, each chain's initial frame costs the reading of a record.
_MOST_CHAINS_OPENED = 500


def summarise(folder: ReplayFolder) -> dict[str, Any]:
    """Count files, terminal values and demos. What is unknown is None, with a warning."""
    warnings: list[str] = []
    terminals = _terminals(folder, warnings)
    index = _index(folder, terminals, warnings)
    real, phantoms = without_finals(index or {}, terminals)
    if phantoms:
        warnings.append(
            f"{INDEX_FILE} lists {len(phantoms)} phantom demos, which are not counted: their "
            "numbers are uninitialised memory from final records"
        )
    counts, sizes = Counter(terminals.values()), folder.sizes
    ends = [number for number, value in terminals.items() if value == TERMINAL]
    sampled = counts[ORDINARY] + counts[TERMINAL]
    return {
        "format": "yarr",
        **({"packed": True} if folder.is_packed else {}),
        "files": len(sizes),
        "named_files": folder.named,
        "index_range": [min(sizes), max(sizes)] if sizes else None,
        "bytes": sum(sizes.values()),
        "smallest_bytes": min(sizes.values(), default=0),
        "largest_bytes": max(sizes.values(), default=0),
        "first_files": {str(number): sizes[number] for number in list(sizes)[:_MOST_LISTED]},
        "non_terminal": counts[ORDINARY],
        "terminal": counts[TERMINAL],
        "final": counts[FINAL],
        "terminal_share": round(counts[TERMINAL] / sampled, 4) if sampled else None,
        "first_terminals": ends[:_MOST_LISTED],
        "last_terminal": max(ends, default=None),
        "demos": None if index is None else len(real),
        "phantom_demos": phantoms,
        "table": [
            {"demo": demo, "initial_frame": frame, "records": numbers}
            for demo, frames in sorted(real.items())
            for frame, numbers in sorted(frames.items())
        ],
        "warnings": warnings,
    }


def without_finals(index: Index, terminals: Mapping[int, int]) -> tuple[Index, list[int]]:
    """Drop the entries of final records, and list the demos that consist of nothing else."""
    real: Index = {}
    for demo, frames in index.items():
        for frame, numbers in frames.items():
            if kept := [number for number in numbers if terminals.get(number) != FINAL]:
                real.setdefault(demo, {})[frame] = kept
    return real, sorted(index.keys() - real.keys())


def _terminals(folder: ReplayFolder, warnings: list[str]) -> dict[int, int]:
    try:
        stored = folder.terminals()
        reason = f"there is no {INFO_FILE}"
    except DataError as error:
        stored, reason = None, str(error)
    if stored is not None:
        if len(stored) != len(folder.sizes) or max(folder.sizes, default=-1) != len(stored) - 1:
            warnings.append(
                f"{INFO_FILE} has {len(stored)} entries, which do not match the "
                f"{len(folder.sizes)} files; `rollbook validate` tells more"
            )
        return dict(enumerate(stored.tolist()))
    warnings.append(f"{reason}, so the terminal values come from the records")
    found, faults = folder.read_terminals()
    if faults:
        warnings.append(f"{len(faults)} records are not counted; the first: {faults[0]}")
    return found


def _index(folder: ReplayFolder, terminals: Mapping[int, int], warnings: list[str]) -> Index | None:
    try:
        if (index := folder.index()) is not None:
            return index
        reason = f"there is no {INDEX_FILE}, which only some writers make"
    except DataError as error:
        reason = str(error)
    try:
        index = _index_from_records(folder, terminals)
    except DataError as error:
        warnings.append(f"{reason}, and the records do not tell their demos: {error}")
        return None
    warnings.append(f"{reason}, so the demos come from the records")
    return index


def _index_from_records(folder: ReplayFolder, terminals: Mapping[int, int]) -> Index:
    """Rebuild the index from first records of chains. Writers keep a demo's chains together."""
    present = [number for number in terminals if number in folder.sizes]
    runs = groupby(present, key=lambda number: terminals[number] == FINAL)
    chains = [list(numbers) for is_final, numbers in runs if not is_final]

    @functools.cache
    def start(chain: int) -> tuple[int, int | None]:
        record = folder.record(chains[chain][0])
        demo = integer(record.get("episode_idx"))
        if demo is None:
            raise DataError(f"{folder.file(chains[chain][0])} has no `episode_idx`")
        return demo, integer(record.get("initial_frame", record.get("sample_frame")))

    def demos(first: int, last: int) -> list[int]:
        if start(first)[0] == start(last)[0]:
            return [start(first)[0]] * (last + 1 - first)
        middle = (first + last) // 2
        return demos(first, middle) + demos(middle + 1, last)

    index: Index = {}
    frames = [start(n)[1] for n in range(len(chains))] if len(chains) <= _MOST_CHAINS_OPENED else []
    knows_frames = bool(frames) and None not in frames
    for chain, demo in enumerate(demos(0, len(chains) - 1) if chains else ()):
        frame = frames[chain] if knows_frames else None
        index.setdefault(demo, {}).setdefault(frame, []).extend(chains[chain])
    return index
