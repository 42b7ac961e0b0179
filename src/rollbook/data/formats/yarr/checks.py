"""Check that a replay folder's records, terminal values and index agree."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from rollbook.core.errors import DataError
from rollbook.data.findings import Finding
from rollbook.data.formats.yarr.folder import ReplayFolder
from rollbook.data.formats.yarr.layout import FINAL, INDEX_FILE, INFO_FILE, TERMINAL, Index
from rollbook.data.formats.yarr.summary import without_finals
from rollbook.data.formats.yarr.text import spans


def check_replay(path: Path) -> tuple[list[Finding], set[str]]:
    """Open every record. Give the findings, and the names of the checks that could run."""
    try:
        folder = ReplayFolder(path)
    except DataError as error:
        return [Finding("records", "error", str(error))], set()
    findings = list(_check_numbering(folder))
    terminals, faults = folder.read_terminals()
    findings += [Finding("records", "error", fault) for fault in faults]
    for name in folder.named:
        try:
            folder.record(Path(name).stem)
        except DataError as error:
            findings.append(Finding("records", "error", str(error)))
    findings += _check_chains(folder, terminals)
    ran = {"numbering", "records", "chains"}
    for check, file, run in (
        ("counts", INFO_FILE, _check_counts),
        ("index", INDEX_FILE, _check_index),
    ):
        if (path / file).exists():
            ran.add(check)
            try:
                findings += run(folder, terminals)
            except DataError as error:
                findings.append(Finding(check, "error", str(error)))
    return findings, ran


def _check_numbering(folder: ReplayFolder) -> Iterator[Finding]:
    if not folder.sizes:
        yield Finding("numbering", "error", "there is no numbered record")
    for before, after in pairwise([-1, *folder.sizes]):
        if after > before + 1:
            last = f" to {after - 1}.replay are" if after > before + 2 else " is"
            yield Finding("numbering", "error", f"a gap: {before + 1}.replay{last} missing")


def _check_chains(folder: ReplayFolder, terminals: Mapping[int, int]) -> Iterator[Finding]:
    last = max(folder.sizes, default=-1)
    for number, value in terminals.items():
        following = terminals.get(number + 1)
        if number == last and value != FINAL:
            message = f"the last record, {number}, is not a final one, so its chain was cut short"
            yield Finding("chains", "error", message)
        elif value == TERMINAL and following not in (None, FINAL):
            yield Finding("chains", "error", f"no final record follows the terminal one {number}")


def _check_counts(folder: ReplayFolder, terminals: Mapping[int, int]) -> Iterator[Finding]:
    stored = folder.terminals()
    listed = [] if stored is None else stored.tolist()
    if len(listed) != len(folder.sizes):
        message = f"{INFO_FILE} has {len(listed)} entries for {len(folder.sizes)} files"
        yield Finding("counts", "error", message)
    for number, value in terminals.items():
        if number < len(listed) and listed[number] != value:
            message = f"{number}.replay has terminal {value}, and {INFO_FILE} says {listed[number]}"
            yield Finding("counts", "error", message)


def _check_index(folder: ReplayFolder, terminals: Mapping[int, int]) -> Iterator[Finding]:
    index: Index = folder.index() or {}
    listed: Counter[int] = Counter()
    for demo, frames in index.items():
        for frame, numbers in frames.items():
            listed.update(numbers)
            if absent := [number for number in numbers if number not in folder.sizes]:
                message = f"initial frame {frame} lists records without a file: {_some(absent)}"
                yield Finding("index", "error", message, demo)
    if twice := [number for number, count in listed.items() if count > 1]:
        yield Finding("index", "error", f"records are listed more than once: {_some(twice)}")
    if unlisted := [n for n, value in terminals.items() if value != FINAL and n not in listed]:
        yield Finding("index", "error", f"{INDEX_FILE} lacks the records {_some(unlisted)}")
    for demo in without_finals(index, terminals)[1]:
        message = f"demo {demo} is a phantom: uninitialised memory from final records"
        yield Finding("index", "warning", message)


def _some(numbers: list[int]) -> str:
    return spans(sorted(numbers)[:100]) + (", ..." if len(numbers) > 100 else "")
