"""End the processes that a job has started, also if the job itself is killed.

Run as a program, this file is the watchdog that outlives a killed job to do so.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_TO_STOP = 2
_SECONDS_BETWEEN_LOOKS = 0.5
_one_job = threading.RLock()  # the children of jobs in several threads could not be told apart
_watchdog_pipes: list[int] = []


def adopt_orphans(*, enabled: bool = True) -> None:
    """Keep a process among this one's descendants when its parent has gone. Only Linux can."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, int(enabled), 0, 0, 0)


def end_all(find: Callable[[], Collection[psutil.Process]], first: int = signal.SIGTERM) -> None:
    """Signal the processes that `find` gives, and kill those that stay, until it gives none."""
    ending = first
    while running := [each for each in find() if is_alive(each)]:
        for process in running:
            with suppress(psutil.Error):
                process.send_signal(ending)
        psutil.wait_procs(running, _SECONDS_TO_STOP if ending == signal.SIGTERM else 0.1)
        ending = signal.SIGKILL


@contextmanager
def ending_new_processes() -> Iterator[None]:
    """End each process that is started in the block, when the block or this process ends."""
    with _one_job:
        marker = f"ROLLBOOK_JOB_{uuid.uuid4().hex}"
        spared = [str(each.pid) for each in psutil.Process().children()]
        listening, telling = os.pipe()
        # In a session of its own, it outlives a kill of the job's whole group.
        watchdog = subprocess.Popen(
            [sys.executable, "-P", __file__, marker, str(os.getpid()), *spared],
            stdin=listening,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(listening)
        _watchdog_pipes.append(telling)
        os.environ[marker] = "1"
        adopt_orphans()
        try:
            yield
        finally:
            end_all(lambda: _descendants(os.getpid(), {watchdog.pid, *map(int, spared)}))
            adopt_orphans(enabled=False)
            os.environ.pop(marker, None)
            watchdog.kill()
            watchdog.wait()
            os.close(_watchdog_pipes.pop())


def _report_fork() -> None:
    """A fork tells the watchdog of itself, and lets go of the pipe whose end means the job's."""
    while _watchdog_pipes:
        with suppress(OSError), os.fdopen(_watchdog_pipes.pop(), "w") as pipe:
            pipe.write(f"{os.getpid()}\n")


os.register_at_fork(after_in_child=_report_fork)


def _descendants(pid: int, spared: Collection[int]) -> list[psutil.Process]:
    found = []
    for child in psutil.Process(pid).children():
        with suppress(psutil.Error):
            # Python starts its resource tracker once, and needs it until it exits.
            if child.pid not in spared and "resource_tracker" not in " ".join(child.cmdline()):
                found += [child, *child.children(recursive=True)]
    return found


def is_alive(process: psutil.Process) -> bool:
    """Tell whether a process still runs. One that this user may not signal counts as gone."""
    with suppress(psutil.Error):
        process.send_signal(0)
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False


def _watch(marker: str, job: int, spared: Collection[int]) -> None:
    """Keep a list of the job's descendants, and kill them once its end of stdin closes.

    Those that started since the last look are known by `marker` in their environment.
    """
    known: set[psutil.Process] = set()
    while True:
        with suppress(psutil.Error):
            known = {*filter(is_alive, known), *_descendants(job, {os.getpid(), *spared})}
        if select.select([0], [], [], _SECONDS_BETWEEN_LOOKS)[0]:
            if not (forks := os.read(0, 2**16)):
                break
            for pid in forks.split():
                with suppress(psutil.Error):
                    known.add(psutil.Process(int(pid)))

    def left() -> set[psutil.Process]:
        everyone = psutil.process_iter(["environ"])
        known.update(each for each in everyone if marker in (each.info["environ"] or ()))
        for process in list(known):
            with suppress(psutil.Error):
                known.update(process.children(recursive=True))
        return known

    end_all(left, signal.SIGKILL)


if __name__ == "__main__":
    _watch(sys.argv[1], int(sys.argv[2]), [*map(int, sys.argv[3:])])
