"""One run at a time in a project, and none held up by a run that died."""

import shutil
import signal
import subprocess
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from rollbook.core.staging import locked

_SNAKEMAKE = Path(".snakemake")
STATE = _SNAKEMAKE / "rollbook"
_ALIVE = STATE / "alive"  # a lock for each Snakemake
_BUSY = "another run is at work in this project"


def hold_for_snakemake() -> FileLock:
    """Show that a Snakemake is alive, which its own lock does not tell."""
    lock = FileLock(_ALIVE / uuid.uuid4().hex, thread_local=False)
    lock.acquire()
    return lock


@contextmanager
def sole_run() -> Iterator[list[int]]:
    """Wait until no other run is alive, and clear what a dead one left. Yield the lock's file."""
    descriptors: list[int] = []
    with locked(STATE / "run.lock", _BUSY, wait=True, on_acquired=descriptors.append):
        for file in sorted(_ALIVE.glob("*")):
            with locked(file, _BUSY, wait=True):
                file.unlink(missing_ok=True)
        # From its backups, Snakemake could put an old manifest back into a newer artifact.
        for leftover in ("locks", "backups"):
            shutil.rmtree(_SNAKEMAKE / leftover, ignore_errors=True)
        yield descriptors


def call_snakemake(arguments: Sequence[str], turn: list[int] | None, *, is_quiet: bool) -> int:
    """Run Snakemake, which keeps the `turn` even if this process is killed. Give its exit code."""
    child = subprocess.Popen(
        [sys.executable, "-m", "snakemake", *arguments],
        stdout=sys.stderr if is_quiet else None,
        pass_fds=turn or (),
    )
    try:
        return child.wait()
    except (KeyboardInterrupt, SystemExit) as stop:
        # It needs time to cancel its cluster jobs. Ctrl-C has reached it already.
        if isinstance(stop, SystemExit):
            child.send_signal(signal.SIGINT)
        with suppress(KeyboardInterrupt):
            child.wait()
        raise
