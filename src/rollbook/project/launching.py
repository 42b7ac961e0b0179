"""Start a job as a fork of a process that has done its imports, which saves most of its start.

The process that Snakemake starts stands in for the fork: it lends its files, directory and
environment, passes signals on, and ends as the fork does. If it is killed, so is the fork.
"""

import gc
import importlib
import json
import os
import selectors
import signal
import socket
import struct
import sys
from contextlib import suppress

RUN, FAMILY = "ROLLBOOK_RUN", "ROLLBOOK_LAUNCHER"  # the variables that name a launcher
_STOPS = (signal.SIGINT, signal.SIGTERM)
_MOST_BYTES = 2**22


def address(run: str, family: str) -> str:
    """Name a socket that is no file, and so leaves none behind. Only Linux has those."""
    return f"\0rollbook-{run}-{family}"


def hand_over() -> None:
    """End this process as its fork does. Return if there is no launcher for it."""
    run, family = os.environ.get(RUN), os.environ.pop(FAMILY, None)
    # A launcher's libraries have read this at their import.
    if not (run and family and os.environ.get("OMP_NUM_THREADS") == "1"):
        return
    with socket.socket(socket.AF_UNIX) as line:
        if line.connect_ex(address(run, family)):
            return
        socket.send_fds(line, [b"."], [0, 1, 2])
        line.sendall(json.dumps([sys.argv, os.getcwd(), dict(os.environ)]).encode() + b"\n")  # noqa: PTH109 - pathlib is slow to import
        answers = line.makefile()
        if not (pid := answers.readline()):
            return
        for number in _STOPS:
            signal.signal(number, lambda received, _: _send(int(pid), received))
        if not (code := answers.readline()):
            _send(int(pid), signal.SIGKILL)
            sys.exit("error: the job's launcher was killed")
    sys.exit(int(code))


def serve(listener: socket.socket, modules: list[str]) -> bool:
    """Fork for each caller, until stdin and all forks have ended. Return true in a fork."""
    for number in _STOPS:  # it must live to tell how its forks ended
        signal.signal(number, signal.SIG_IGN)
    waiting, forks = selectors.PollSelector(), dict[int, socket.socket]()
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake.fileno())
    for each in (listener, woken, sys.stdin):
        waiting.register(each, selectors.EVENT_READ)
    while forks or sys.stdin in waiting.get_map():
        for key, _ in waiting.select():
            if key.fileobj is woken:
                woken.recv(4096)
            elif key.fileobj is not listener:  # the run has ended, or a caller
                waiting.unregister(key.fileobj)
                if key.data:
                    _send(key.data, signal.SIGKILL)
            elif request := _receive(line := listener.accept()[0]):
                _import(modules)
                gc.freeze()  # or a fork's collections would copy every page
                if not (pid := os.fork()):
                    signal.set_wakeup_fd(-1)
                    for each in (listener, woken, wake, line, *forks.values()):
                        each.close()
                    _become(*request)
                    return True
                for descriptor in request[0]:
                    os.close(descriptor)
                forks[pid] = line
                waiting.register(line, selectors.EVENT_READ, pid)
                _answer(line, pid)
        for pid, line in list(forks.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                code = os.waitstatus_to_exitcode(status)
                _answer(forks.pop(pid), 128 - code if code < 0 else code)
                with suppress(KeyError):
                    waiting.unregister(line)
                line.close()
    return False


def _receive(line: socket.socket) -> tuple[list[int], list[str], str, dict[str, str]] | None:
    """Read a request, if it is whole and comes from this user."""
    with suppress(OSError, ValueError):
        _, user, _ = struct.unpack("3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if user == os.geteuid():
            descriptors = socket.recv_fds(line, 1, 3)[1]
            with line.makefile() as text:
                arguments, folder, environment = json.loads(text.readline(_MOST_BYTES))
            return descriptors, arguments, folder, environment
    line.close()
    return None


def _import(modules: list[str]) -> None:
    """Import each once. `module:function` is also called."""
    while modules:
        name, _, function = modules.pop(0).partition(":")
        with suppress(Exception):  # the job meets it again, and says so in its log
            getattr(importlib.import_module(name), function, lambda: None)()


def _become(
    descriptors: list[int], arguments: list[str], folder: str, environment: dict[str, str]
) -> None:
    for target, descriptor in enumerate(descriptors):
        os.dup2(descriptor, target)
        os.close(descriptor)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(folder)
    os.environ.update(environment)
    sys.argv = arguments


def _answer(line: socket.socket, number: int) -> None:
    with suppress(OSError):
        line.sendall(b"%d\n" % number)


def _send(pid: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, number)
