"""One run at a time in a project, and none held up by a run that died."""

import io
import logging
import os
import shutil
import signal
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress

from filelock import FileLock

from rollbook.artifacts.staging import locked
from rollbook.core.stopping import SECONDS_TO_LEAVE, seconds_to_save
from rollbook.project.launching import STOPS
from rollbook.project.notes import STATE

_SNAKEMAKE = STATE.parent
_ALIVE = STATE / "alive"  # a lock for each Snakemake
_BUSY = "another run is at work in this project"
_stops: list[int] = []  # the signals that have asked this process's Snakemake to stop


def hold_for_snakemake() -> FileLock:
    """Show that a Snakemake is alive, which its own lock does not tell."""
    lock = FileLock(_ALIVE / uuid.uuid4().hex, thread_local=False)
    lock.acquire()
    return lock


def is_dry(arguments: Sequence[str]) -> bool:
    """Tell whether Snakemake's arguments ask only what it would do."""
    return not {"-n", "--dry-run", "--dryrun"}.isdisjoint(arguments)


def was_stopped() -> bool:
    """Tell whether the run has had SIGTERM or Ctrl-C."""
    return bool(_stops)


def stop_on_sigterm(*, on_cluster: bool) -> None:
    """Make Snakemake end its jobs on SIGTERM, and not wait until they have finished."""
    import psutil  # which jobs never need, and their conda environment lacks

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

    def stop(number: int, _: object) -> None:
        is_first = not _stops
        _stops.append(number)
        if number == signal.SIGTERM and _stops.count(number) == 1:  # Ctrl-C reaches the jobs itself
            end_jobs()
            if not on_cluster:  # where it is about to call scancel
                threading.Thread(target=keep_ending_jobs, daemon=True).start()
        if is_first or number == signal.SIGINT:
            raise KeyboardInterrupt

    if threading.current_thread() is threading.main_thread():
        for number in STOPS:
            signal.signal(number, stop)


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


def call_snakemake(arguments: Sequence[str], *, is_quiet: bool) -> int:
    """Run Snakemake, and give its exit code. If it was stopped, so is this process.

    It runs in this process, which has the libraries and the plugins imported already.
    """
    own_arguments, sys.argv = sys.argv, ["snakemake", *arguments]  # the rules read them too
    handlers = {number: signal.getsignal(number) for number in STOPS}
    sys.stdout.flush()
    stdout = os.dup(1)
    if is_quiet:
        os.dup2(2, 1)
    try:
        code = _snakemake(list(arguments))
    except SystemExit as ending:
        code = ending.code if isinstance(ending.code, int) else int(bool(ending.code))
    finally:
        sys.argv = own_arguments
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if _stops or code > 128:
        sys.exit(128 + _stops[0] if _stops else code)
    return code


def _snakemake(arguments: list[str]) -> int:
    """Do as its `main` does. Under rollbook's logger, it does not announce its profile."""
    from snakemake import cli

    logging.raiseExceptions = False  # or on a full disk, each line of its log prints a traceback
    said = io.StringIO()
    try:
        try:
            with redirect_stderr(said):
                parser, parsed = cli.parse_args(arguments)
        finally:
            is_plain = arguments[-2:] != ["--logger", "rollbook"]
            lines = said.getvalue().splitlines(keepends=True)
            sys.stderr.writelines(s for s in lines if is_plain or not s.startswith("Using "))
        return 0 if cli.args_to_api(parsed, parser) else 1
    except Exception as error:
        cli.print_exception(error)
        return 1
