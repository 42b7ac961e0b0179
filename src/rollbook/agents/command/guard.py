"""Run a shell command, and end all that it started once it or the job is over.

The job holds this process's stdin, which closes even if the job is killed.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_TO_STOP = 2


def main(command: str) -> int:
    """Give the command's exit code."""
    if sys.platform == "linux":  # so that a process whose parent has gone stays a descendant
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    is_over = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: is_over.set())
    shell = subprocess.Popen(["bash", "-eo", "pipefail", "-c", command], stdin=subprocess.DEVNULL)

    def watch_job() -> None:
        os.read(0, 1)
        is_over.set()

    threading.Thread(target=watch_job, daemon=True).start()
    while (code := shell.poll()) is None and not is_over.is_set():
        time.sleep(0.05)
    ending = signal.SIGTERM
    while rest := psutil.Process().children(recursive=True):
        for each in rest:
            with suppress(psutil.Error):
                each.send_signal(ending)
        psutil.wait_procs(rest, _SECONDS_TO_STOP)
        ending = signal.SIGKILL
    return 128 + signal.SIGTERM if code is None else code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
