"""One run at a time in a project, and none held up by a run that died."""

import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from rollbook.core.locks import Lock, lock

_SNAKEMAKE = Path(".snakemake")
STATE = _SNAKEMAKE / "rollbook"
_BUSY = "another run is at work in this project"


def hold_for_snakemake() -> Lock:
    """Show that a Snakemake is alive, which its own lock does not tell."""
    return lock(STATE / "snakemake.lock", _BUSY, wait=True, shared=True)


@contextmanager
def sole_run() -> Iterator[Lock]:
    """Wait until no other run is alive, and clear what a dead one has left in the way."""
    turn = lock(STATE / "run.lock", _BUSY, wait=True)
    with turn.file:
        others = lock(STATE / "snakemake.lock", _BUSY, wait=True)
        with others.file:
            # From its backups, Snakemake could put an old manifest back into a newer artifact.
            for leftover in ("locks", "backups") if others.is_real else ():
                shutil.rmtree(_SNAKEMAKE / leftover, ignore_errors=True)
        yield turn


def call_snakemake(arguments: Sequence[str], turn: Lock | None, *, is_quiet: bool) -> int:
    """Run Snakemake, which keeps the `turn` even if this process is killed. Give its exit code."""
    child = subprocess.Popen(
        [sys.executable, "-m", "snakemake", *arguments],
        stdout=sys.stderr if is_quiet else None,
        pass_fds=[turn.file.fileno()] if turn else (),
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
