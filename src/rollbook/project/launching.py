"""Start a job as a fork of a process that has done its imports, which saves most of its start.

The process that Snakemake starts stands in for the fork: it lends its files, directory and
environment, passes signals on, and ends as the fork does. If it is killed, so is the fork.
"""

import json
import os
import signal
import socket
import sys
from contextlib import suppress

RUN, FAMILY = "ROLLBOOK_RUN", "ROLLBOOK_LAUNCHER"  # the variables that name a launcher
USES_PLUGINS = "ROLLBOOK_USES_PLUGINS"  # and one that marks a job which runs a user's code
STOPS = (signal.SIGINT, signal.SIGTERM)


def address(run: str, family: str) -> str:
    """Name a socket that is no file, and so leaves none behind. Only Linux has those."""
    return f"\0rollbook-{run}-{family}"


def hand_over() -> None:
    """End this process as its fork does. Return if there is no launcher for it."""
    run, family = os.environ.get(RUN), os.environ.pop(FAMILY, None)
    # A launcher's libraries and plugins have seen one thread, and the whole run's GPUs.
    has_same_gpus = "--gpus=0" in sys.argv
    if not (run and family and has_same_gpus and os.environ.get("OMP_NUM_THREADS") == "1"):
        return
    with socket.socket(socket.AF_UNIX) as line:
        answers, pid = line.makefile(), ""
        with suppress(ConnectionError):
            line.connect(address(run, family))
            socket.send_fds(line, [b"."], [0, 1, 2])
            line.sendall(json.dumps([sys.argv, os.getcwd(), dict(os.environ)]).encode() + b"\n")  # noqa: PTH109 - pathlib is slow to import
            pid = answers.readline()
        if not pid:
            return

        def pass_on(number: int, _: object) -> None:
            with suppress(OSError):
                line.send(bytes([number]))

        for number in STOPS:
            signal.signal(number, pass_on)
        code = ""
        with suppress(ConnectionError):
            code = answers.readline()
        if not code:
            send(int(pid), signal.SIGKILL)
            sys.exit("error: the job's launcher was killed")
    sys.exit(int(code))


def send(pid: int, number: int) -> None:
    """Signal a process, unless it has ended."""
    with suppress(ProcessLookupError):
        os.kill(pid, number)
