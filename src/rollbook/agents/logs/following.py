"""Follow a training's log while it is written, and pass each row on to those who show it."""

import json
import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rollbook.agents.logs.log import MAX_LINE_BYTES, Log, Row
from rollbook.agents.logs.tensorboard import EventFile
from rollbook.core.display import in_figures, note, printable
from rollbook.core.errors import UsageError
from rollbook.core.progress import ACTIVITY
from rollbook.core.stopping import is_asked_to_stop

LOG_FILE, _RUN_NAME = "log.jsonl", "tensorboard-run"
OWN_FILES = (LOG_FILE, _RUN_NAME)  # in the scratch folder
_SECONDS_BETWEEN_READS = 0.25
_SECONDS_BETWEEN_LINES = 2


@contextmanager
def following(
    scratch: Path, label: str, tensorboard: Path | None, total_steps: int | None
) -> Iterator[Log]:
    """Yield a training's log, and show what is written to it while the block runs.

    Args:
        scratch: The folder that holds the log from try to try.
        label: What the lines on stderr start with.
        tensorboard: The folder in which the training gets a run, which all of its tries share.
        total_steps: The number of steps, if the parameters tell. The log may state another.

    """
    follower, is_over = _Follower(scratch, label, tensorboard, total_steps), threading.Event()

    def follow() -> None:
        while not is_over.wait(_SECONDS_BETWEEN_READS):
            follower.pass_on()
            is_asked_to_stop()  # which empties its pipe, lest other signals fill that

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield Log((scratch / LOG_FILE).absolute())
    finally:
        is_over.set()
        thread.join()
        follower.pass_on(is_last=True)


def rows_in(scratch: Path) -> list[Row]:
    """Read all that the tries of a training have logged."""
    return _Reader(scratch / LOG_FILE).new_rows(is_last=True)


class _Reader:
    """Reads a log from where it last stopped."""

    def __init__(self, file: Path) -> None:
        self._file, self._offset = file, 0

    def new_rows(self, *, is_last: bool, complains: bool = False) -> list[Row]:
        """Give the rows since the last call. A line without its end waits, unless `is_last`."""
        rows: list[Row] = []
        self._file.touch()
        with self._file.open("rb") as file:
            # A command may have opened the file to write, and not to append.
            file.seek(self._offset if self._offset <= self._file.stat().st_size else 0)
            while line := file.readline(MAX_LINE_BYTES):
                if not (line.endswith(b"\n") or is_last or len(line) == MAX_LINE_BYTES):
                    break
                self._offset = file.tell()
                try:
                    rows += [Row.of(json.loads(line))] if line.strip() else []
                except (UsageError, ValueError, RecursionError):
                    if complains:
                        note(
                            "some lines of {log} were passed over, since each must be JSON with a "
                            'step and numbers, such as {"step": 100, "loss": 0.25}'
                        )
        return rows


class _Follower:
    def __init__(
        self, scratch: Path, label: str, tensorboard: Path | None, total_steps: int | None
    ) -> None:
        self._reader, self._label, self._scratch = _Reader(scratch / LOG_FILE), label, scratch
        self._tensorboard, self._total = tensorboard, total_steps
        self._events: EventFile | None = None
        self._unshown: Row | None = None
        self._shown_at = -math.inf
        with (scratch / LOG_FILE).open("a") as file:
            file.write("\n")  # a kill may have cut the last line short
        ACTIVITY.reset()
        for row in self._reader.new_rows(is_last=True):  # those of earlier tries
            ACTIVITY.record(row.step, row.figures)
            self._total, ACTIVITY.done = row.total_steps or self._total, row.step
        ACTIVITY.total = self._total

    def pass_on(self, *, is_last: bool = False) -> None:
        """Show the rows that are new."""
        rows = self._reader.new_rows(is_last=is_last, complains=True)
        for row in rows:
            self._total = row.total_steps or self._total
            if self._total and row.step > self._total:  # so it counted something else
                self._total = None
            ACTIVITY.record(row.step, row.figures)
            if not ACTIVITY.phase:  # or the agent has a bar of its own
                ACTIVITY.total = self._total
                ACTIVITY.reach(row.step, row.logged_at)
            self._unshown = row
        if self._tensorboard and (rows := [row for row in rows if row.figures]):
            self._write_events(self._tensorboard, rows)
        if self._unshown and (
            is_last or time.monotonic() - self._shown_at > _SECONDS_BETWEEN_LINES
        ):
            step = f"step {self._unshown.step}" + (f"/{self._total}" if self._total else "")
            parts = filter(None, [step, in_figures(ACTIVITY.figures)])
            print(printable(f"{self._label}: {', '.join(parts)}"), file=sys.stderr, flush=True)
            self._unshown, self._shown_at = None, time.monotonic()

    def _write_events(self, folder: Path, rows: list[Row]) -> None:
        try:
            self._events = self._events or EventFile(self._run_in(folder), rows[0].step)
            self._events.add(rows)
        except OSError as error:  # which is not worth the training
            self._events = None
            note(f"TensorBoard misses figures, since {folder} cannot be written: {error.strerror}")

    def _run_in(self, folder: Path) -> Path:
        """Name the run after the time of its first try, so that a changed job gets another."""
        if not (file := self._scratch / _RUN_NAME).exists():
            file.write_text(time.strftime("%Y-%m-%d_%H-%M-%S"))
        return folder / file.read_text()
