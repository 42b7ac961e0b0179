"""Read from a job's log why it failed, or what it has to remark."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

from rollbook.core.display import printable

_TAIL_BYTES = 2**16
_MOST_LINES_OF_AN_ERROR, _MOST_OTHER_LINES, _MOST_REMARKS = 40, 12, 5
_FIGURES = re.compile(r"train \S+: (step \d+.*)")
_HINTS = {
    signal.SIGKILL: "it was killed, as happens when memory runs out",
    signal.SIGTERM: "it was told to stop",
}


def cause_of(log: Path | None, exit_code: int | None) -> str:
    """Give rollbook's error message, or else the signal that ended the job and its last lines."""
    lines = _last_lines(log)
    starts = [number for number, line in enumerate(lines) if line.startswith("error: ")]
    if starts and (exit_code or 0) <= 128:
        return "\n".join(lines[starts[-1] :][:_MOST_LINES_OF_AN_ERROR])
    ending = []
    with suppress(ValueError):
        number = signal.Signals((exit_code or 0) - 128)
        ending = [f"{_HINTS.get(number, 'it crashed')} ({number.name})"]
    if not ending and any(line.startswith("Traceback") for line in lines):
        return lines[-1]
    return "\n".join(ending or lines[-_MOST_OTHER_LINES:])


def remarks_in(log: Path | None) -> tuple[list[str], str]:
    """Give the notes and warnings of a job that has succeeded, and a training's last figures."""
    lines = _last_lines(log)
    remarks = [line for line in lines if line.startswith(("note: ", "warning: "))]
    figures = [found[1] for found in map(_FIGURES.fullmatch, lines) if found]
    return remarks[:_MOST_REMARKS], figures[-1] if figures else ""


def _last_lines(log: Path | None) -> list[str]:
    if log is None or not log.is_file():
        return []
    with log.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        lines = file.read().decode(errors="replace").splitlines()
    return [printable(line.expandtabs().rstrip()) for line in lines if line.strip()]
