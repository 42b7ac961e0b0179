"""Run a shell command, and end all that it started once it or the job is over.

The job holds this process's stdin, which closes even if the job is killed.
"""

import os
import signal
import subprocess
import sys
import threading
import time

import psutil

from rollbook.core.processes import adopt_orphans, end_all


def main(command: str) -> int:
    """Give the command's exit code."""
    adopt_orphans()
    is_over = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: is_over.set())
    shell = subprocess.Popen(["bash", "-eo", "pipefail", "-c", command], stdin=subprocess.DEVNULL)

    def watch_job() -> None:
        os.read(0, 1)
        is_over.set()

    threading.Thread(target=watch_job, daemon=True).start()
    while (code := shell.poll()) is None and not is_over.is_set():
        time.sleep(0.05)
    end_all(lambda: psutil.Process().children(recursive=True))
    return 128 + signal.SIGTERM if code is None else code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
