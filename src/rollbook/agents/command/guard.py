"""Run a shell command, and end all that it started once it or the job is over.

The job holds this process's stdin, which closes even if the job is killed. It writes a byte there
to have the command stopped with time to save.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress

import psutil
from filelock import FileLock

from rollbook.core.processes import adopt_orphans, end_all, is_alive
from rollbook.core.stopping import seconds_to_save

_SHELLS = ("bash", "sh", "dash", "zsh")
_STOPPED = 128 + signal.SIGTERM
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_FOR_A_BROADCAST = 0.2  # in which a signal for all of the job's processes reaches this one


def main(command: str, lock: str | None = None) -> int:
    """Give the command's exit code. With a `lock`, it waits for that of a killed job to end."""
    adopt_orphans()
    was_signalled, is_asked, has_job_ended = (threading.Event() for _ in range(3))
    signal.signal(signal.SIGTERM, lambda *_: was_signalled.set())

    def watch_job() -> None:
        while os.read(0, 1):
            is_asked.set()
        has_job_ended.set()

    threading.Thread(target=watch_job, daemon=True).start()
    with FileLock(lock) if lock else nullcontext():
        shell = subprocess.Popen(
            ["bash", "-eo", "pipefail", "-c", command], stdin=subprocess.DEVNULL
        )
        events = (was_signalled, is_asked, has_job_ended)
        while (code := shell.poll()) is None and not any(each.is_set() for each in events):
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        if is_asked.is_set() or code == -signal.SIGTERM:
            time.sleep(_SECONDS_FOR_A_BROADCAST)
        if was_signalled.is_set() or is_asked.is_set():
            # SLURM signals every process itself, and a second SIGTERM could interrupt the saving.
            _wait_for_saving(has_job_ended, passes_signal_on=not was_signalled.is_set())
            code = None
        end_all(lambda: psutil.Process().children(recursive=True))
    return _STOPPED if code is None else code if code >= 0 else 128 - code


def _wait_for_saving(has_job_ended: threading.Event, *, passes_signal_on: bool) -> None:
    """Send SIGTERM once to each of the command's programs, and wait until all have ended."""
    guard, deadline = psutil.Process(), time.monotonic() + seconds_to_save()
    untold = set(guard.children(recursive=True) if passes_signal_on else ())
    while time.monotonic() < deadline and any(map(is_alive, guard.children(recursive=True))):
        for process in [each for each in _programs_under(guard) if each in untold]:
            untold.remove(process)
            with suppress(psutil.Error):
                process.terminate()
        if has_job_ended.wait(_SECONDS_BETWEEN_LOOKS):
            return


def _programs_under(parent: psutil.Process) -> Iterator[psutil.Process]:
    """Yield the children, and those of shells. A program still needs its workers while it saves."""
    with suppress(psutil.Error):
        for child in parent.children():
            yield child
            if child.name() in _SHELLS or child.name().endswith(".sh"):
                yield from _programs_under(child)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
