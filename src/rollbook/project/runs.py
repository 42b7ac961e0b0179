"""One run at a time in a project, and none held up by a run that died."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from filelock import FileLock

from rollbook.artifacts.staging import locked
from rollbook.core.stopping import SECONDS_TO_LEAVE, seconds_to_save
from rollbook.project.notes import STATE

_SNAKEMAKE = STATE.parent
_ALIVE = STATE / "alive"  # a lock for each Snakemake
_HAS_TURN = "ROLLBOOK_HAS_TURN"  # a variable by which `rollbook run` tells its Snakemake
_BUSY = "another run is at work in this project"


def hold_for_snakemake() -> FileLock:
    """Show that a Snakemake is alive, which its own lock does not tell."""
    lock = FileLock(_ALIVE / uuid.uuid4().hex, thread_local=False)
    lock.acquire()
    return lock


def take_over_turn() -> FileLock | None:
    """Show at once that a Snakemake is alive if `rollbook run` started it, but not in its jobs."""
    return hold_for_snakemake() if os.environ.pop(_HAS_TURN, None) else None


def stop_on_sigterm(*, on_cluster: bool) -> threading.Event:
    """Make Snakemake end its jobs on SIGTERM, and not wait for them. The event tells of it."""
    import psutil  # which jobs never need, and their conda environment lacks

    stopped = threading.Event()

    told: set[psutil.Process] = set()

    def end_jobs() -> None:
        """Signal each once. A job of rollbook's passes that on itself, so that it can save."""
        for child in set(psutil.Process().children()) - told:
            with suppress(psutil.Error):
                command = child.cmdline()[1:4]
                if command == ["-m", "rollbook", "launcher"]:
                    continue
                is_job = command == ["-m", "rollbook", "job"]
                for process in [child, *([] if is_job else child.children(recursive=True))]:
                    process.terminate()
                told.add(child)

    def keep_ending_jobs() -> None:  # one may just have been starting
        deadline = time.monotonic() + seconds_to_save() + SECONDS_TO_LEAVE
        while time.monotonic() < deadline:
            time.sleep(0.2)
            end_jobs()
        for child in told:
            with suppress(psutil.Error):
                child.kill()

    def stop(*_: object) -> None:
        if not stopped.is_set():
            stopped.set()
            end_jobs()
            if not on_cluster:  # where it is about to call scancel
                threading.Thread(target=keep_ending_jobs, daemon=True).start()
            raise KeyboardInterrupt

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, stop)
    return stopped


@contextmanager
def sole_run() -> Iterator[None]:
    """Wait until no other run is alive, and clear what a dead one left."""
    with locked(STATE / "run.lock", _BUSY, wait=True):
        for file in sorted(_ALIVE.glob("*")):
            with locked(file, _BUSY, wait=True):
                file.unlink(missing_ok=True)
        # From its backups, Snakemake could put an old manifest back into a newer artifact.
        for leftover in ("locks", "backups"):
            shutil.rmtree(_SNAKEMAKE / leftover, ignore_errors=True)
        yield


def call_snakemake(arguments: Sequence[str], *, has_turn: bool, is_quiet: bool) -> int:
    """Run Snakemake, and give its exit code. It keeps the turn even if this process is killed."""
    child = subprocess.Popen(
        [sys.executable, "-m", "rollbook", "snakemake", *arguments],
        stdout=sys.stderr if is_quiet else None,
        env=os.environ | ({_HAS_TURN: "1"} if has_turn else {}),
    )
    try:
        return child.wait()
    except (KeyboardInterrupt, SystemExit) as stop:
        # It needs time to cancel its cluster jobs. Ctrl-C has reached it already.
        if isinstance(stop, SystemExit):
            signal.alarm(0)  # and its trainings time to save
            child.send_signal(signal.SIGTERM)
        with suppress(KeyboardInterrupt):
            child.wait()
        raise
