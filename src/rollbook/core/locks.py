"""Locks on files, which the system drops when their owner dies."""

import fcntl
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rollbook.core.errors import RollbookError


class Lock(NamedTuple):
    """It holds until its file is closed, in every process that inherited it."""

    file: BinaryIO
    is_real: bool  # some cluster file systems are mounted without locks
    had_to_wait: bool


def lock(path: Path, busy: str, *, wait: bool = False, shared: bool = False) -> Lock:
    """Lock `path`. If another process holds it, say `busy`: as an error, or before waiting."""
    mode, had_to_wait = fcntl.LOCK_SH if shared else fcntl.LOCK_EX, False
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+b")
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if not wait:
                file.close()
                raise RollbookError(busy) from None
            print(f"{busy}; waiting for it", file=sys.stderr, flush=True)
            fcntl.flock(file, mode)
            had_to_wait = True
        except OSError:
            return Lock(file, False, had_to_wait)
        # The last owner may have deleted the file, and a lock on that one would keep nobody out.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return Lock(file, True, had_to_wait)
        file.close()
