"""Let a running job show how far it is: to `rollbook run`, to `rollbook status` and on a page.

It writes a small file twice a second, which reaches them from a cluster's nodes too.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from rollbook.core.digests import digest_of
from rollbook.core.progress import ACTIVITY
from rollbook.project.folders import LIVE
from rollbook.project.labels import describe_progress, label_of
from rollbook.project.notes import STATE
from rollbook.stages.job import Job

_RUNNING = STATE / "running"
_SECONDS_BETWEEN_WRITES = 0.5
_SECONDS_OF_SILENCE = 120  # after which a job on another machine counts as dead
_WORK_FOR_EACH_PAGE = 50  # so that the page takes at most 2% of a core


@contextmanager
def monitored(job: Job) -> Iterator[None]:
    """Publish the progress of this process as that of `job`, while the block runs."""
    ACTIVITY.reset()
    monitor, is_over = _Monitor(job), threading.Event()

    def keep_writing() -> None:
        while not is_over.wait(_SECONDS_BETWEEN_WRITES):
            with suppress(OSError):  # a full disk is for the job itself to report
                monitor.write()

    thread, outcome = threading.Thread(target=keep_writing, daemon=True), "stopped"
    thread.start()
    try:
        yield
        outcome = "finished"
    finally:
        is_over.set()
        thread.join()
        with suppress(OSError):
            monitor.close(outcome)


def running_jobs() -> list[dict[str, Any]]:
    """List the states of the project's jobs that are at work, here or on a cluster."""
    states = []
    for file in sorted(_RUNNING.glob("*.json")):
        with suppress(OSError, ValueError):  # it may just have ended
            states.append(json.loads(file.read_text(encoding="utf-8")))
    return sorted(filter(_is_alive, states), key=lambda state: state["started"])


def _is_alive(state: dict[str, Any]) -> bool:
    import psutil  # which jobs never need, and their conda environment lacks

    if state["host"] != socket.gethostname():
        return bool(time.time() - state["updated"] < _SECONDS_OF_SILENCE)
    with suppress(psutil.Error):
        process = psutil.Process(state["pid"])  # or a later one with its number
        is_same = process.create_time() < state["started"] + 1
        return bool(is_same and process.status() != psutil.STATUS_ZOMBIE)
    return False


class _Monitor:
    def __init__(self, job: Job) -> None:
        self._name = digest_of(job.out.as_posix())[:32]
        self._file, self._next_page, self._has_page = _RUNNING / f"{self._name}.json", 0.0, False
        self._fixed = {
            "label": label_of(job.stage.name, job.out),
            "stage": job.stage.name,
            "path": job.out.as_posix(),
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "started": time.time(),
        }

    def write(self) -> None:
        state = self._fixed | {
            "updated": time.time(),
            **{key: getattr(ACTIVITY, key) for key in ("phase", "done", "total", "expected_end")},
            "figures": ACTIVITY.figures,
        }
        _RUNNING.mkdir(parents=True, exist_ok=True)
        partial = self._file.with_suffix(".partial")
        partial.write_text(json.dumps(state), encoding="utf-8")
        partial.replace(self._file)
        if ACTIVITY.curves and time.monotonic() >= self._next_page:
            start = time.thread_time()
            self._write_page(describe_progress(state, time.time()))
            cost = time.thread_time() - start
            self._next_page = time.monotonic() + (
                _WORK_FOR_EACH_PAGE * cost if self._has_page else 0
            )
            self._has_page = True

    def close(self, outcome: str) -> None:
        self._file.unlink(missing_ok=True)
        if self._has_page:
            self._write_page(outcome)

    def _write_page(self, progress: str) -> None:
        from rollbook.reports.live_page import write_live_page

        write_live_page(LIVE, self._name, str(self._fixed["label"]), progress, ACTIVITY.curves)
