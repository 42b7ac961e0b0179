"""The processes that fork a local run's jobs, after doing their imports once for all of them.

One process loads the project's plugins and reads its parameters. It imports libraries, and on the
way forks a launcher for each family of jobs, which forks for each job that `launching` sends.
"""

import atexit
import gc
import importlib
import json
import os
import random
import selectors
import signal
import socket
import struct
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from rollbook.project.launching import STOPS, USES_PLUGINS, send

_STEPS = ("plugins", "parameters", "plan")  # of loading a project, each after those before it
_MOST_BYTES = 2**22
_SECONDS_OF_ONE_SIGNAL = 1

Request = tuple[list[int], list[str], str, dict[str, str]]  # files, arguments, folder, environment


def launch_jobs(run_command: Callable[[], None], description: str, stop: str = "") -> NoReturn:
    """Serve until the run has ended.

    Args:
        run_command: What each fork calls, once it has its caller's arguments.
        description: JSON of the launchers, and of the options that name the parameters. Each has
            its socket's descriptor, the modules that it shares with later ones, and its own.
        stop: The step of loading the project that has proved unfit to share, if any.

    """
    launchers, options = json.loads(description)
    for number in STOPS:  # it must live to tell how its forks ended
        signal.signal(number, signal.SIG_IGN)
    exit_codes: list[int] = []
    atexit.register(_leave_at_once, exit_codes)  # the first to be registered runs last
    environment = dict(os.environ)
    if unfit := _load_project(options, _STEPS[: _STEPS.index(stop)] if stop else _STEPS):
        command = [sys.executable, "-m", "rollbook", "launcher", description, unfit]
        os.execve(sys.executable, command, environment)
    has_plugins = stop != "plugins"
    chance = random.getstate()  # a plugin may have seeded it, which a fork undoes
    _import(["rollbook.project.building"])
    listeners = [socket.socket(fileno=descriptor) for descriptor, *_ in launchers]
    for listener, (_, shared, modules) in zip(listeners, launchers, strict=True):
        _import(shared)
        gc.freeze()
        if os.fork():
            listener.close()
            continue
        for other in set(listeners) - {listener}:
            other.close()
        if request := _Launcher(listener, modules, has_plugins=has_plugins).serve():
            _take_place_of_caller(request, environment)
            random.setstate(chance)
            try:
                run_command()
            except SystemExit as ending:
                exit_codes += [ending.code] if isinstance(ending.code, int) else []
                raise
        os._exit(0)
    with suppress(ChildProcessError):
        while True:
            os.wait()  # so that `time` counts the jobs
    os._exit(0)


def _leave_at_once(exit_codes: list[int]) -> None:
    """End a job without taking its modules apart, which would copy each page that it shares."""
    if exit_codes:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(exit_codes[0])


def _load_project(options: list[str], steps: Sequence[str]) -> str | None:
    """Take the steps with which each job starts, and name one whose result forks cannot share.

    That is one which fails, starts a thread or a process, or keeps a file or a device open. So is
    a plugin's writing a file, which it may delete when a job ends. As in a fresh job, the plugins
    come before any library whose import they may set up.
    """
    import psutil

    from rollbook.core import plugins
    from rollbook.core.reads import ledger
    from rollbook.core.registry import FORMATS
    from rollbook.project.params import load_params
    from rollbook.project.plan import Plan

    def holdings() -> object:
        own = psutil.Process()
        return own.num_threads(), own.num_fds(), own.children(), ledger.has_written()

    named = [option.split("=", 1) for option in options]
    files = [Path(value) for key, value in named if key == "--params"]
    changes = [value for key, value in named if key == "--config"]
    # Each job does these again, with the modules, schemas and digests at hand.
    actions: dict[str, Callable[[], object]] = {
        "plugins": plugins.discover,
        "parameters": lambda: (load_params(files, changes), FORMATS.all()),
        "plan": lambda: Plan(load_params(files, changes)),
    }
    before = holdings()
    for step in steps:
        try:
            actions[step]()
        except BaseException:  # each job meets it again, and says so in its log
            return step
        if holdings() != before:
            return step
    return None


class _Launcher:
    """Forks for each caller of one socket."""

    def __init__(self, listener: socket.socket, modules: list[str], *, has_plugins: bool) -> None:
        self._listener, self._modules, self._has_plugins = listener, modules, has_plugins
        self._waiting, self._forks = selectors.PollSelector(), dict[int, socket.socket]()
        self._woken, self._wake = socket.socketpair()
        self._signalled_at: dict[int, float] = {}

    def serve(self) -> Request | None:
        """Work until stdin and all forks have ended. In a fork, give its request."""
        self._wake.setblocking(False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in STOPS:
            signal.signal(number, lambda n, _: self._signalled_at.update({n: time.monotonic()}))
        signal.set_wakeup_fd(self._wake.fileno())
        for each in (self._listener, self._woken, sys.stdin):
            self._waiting.register(each, selectors.EVENT_READ)
        while self._forks or sys.stdin in self._waiting.get_map():
            for key, _ in self._waiting.select():
                if key.fileobj is self._woken:
                    self._woken.recv(4096)
                elif key.fileobj is sys.stdin:
                    self._waiting.unregister(sys.stdin)
                elif key.fileobj is not self._listener:
                    self._hear_from_caller(key.data)
                elif request := self._fork_for(self._listener.accept()[0]):
                    return request
            self._report_endings()
        return None

    def _fork_for(self, line: socket.socket) -> Request | None:
        if (request := _receive(line)) is None:
            return None
        # Such a job must load the plugins before the libraries, and so starts afresh.
        is_declined = USES_PLUGINS in request[3] and not self._has_plugins
        if not is_declined:
            _import(self._modules)
            gc.freeze()  # or a fork's collections would copy every page
            if not (pid := os.fork()):
                signal.set_wakeup_fd(-1)
                for each in (self._listener, self._woken, self._wake, line, *self._forks.values()):
                    each.close()
                return request
            self._forks[pid] = line
            self._waiting.register(line, selectors.EVENT_READ, pid)
            _answer(line, pid)
        for descriptor in request[0]:
            os.close(descriptor)
        if is_declined:
            line.close()
        return None

    def _hear_from_caller(self, pid: int) -> None:
        """Pass on the signal that a caller has got, or kill the fork of one that has died."""
        numbers = b""
        with suppress(OSError):
            numbers = self._forks[pid].recv(64)
        if not numbers:
            self._waiting.unregister(self._forks[pid])
            send(pid, signal.SIGKILL)
        for number in numbers:
            # One for the whole group, such as Ctrl-C, has reached this process and the fork too.
            since = time.monotonic() - self._signalled_at.get(number, -_SECONDS_OF_ONE_SIGNAL)
            if since > _SECONDS_OF_ONE_SIGNAL:
                send(pid, number)

    def _report_endings(self) -> None:
        for pid, line in list(self._forks.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                code = os.waitstatus_to_exitcode(status)
                _answer(self._forks.pop(pid), 128 - code if code < 0 else code)
                with suppress(KeyError):
                    self._waiting.unregister(line)
                line.close()


def _receive(line: socket.socket) -> Request | None:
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


def _take_place_of_caller(request: Request, first_environment: dict[str, str]) -> None:
    """Take its files, folder and arguments. What the plugins have set in the environment stays."""
    descriptors, sys.argv, folder, environment = request
    for target, descriptor in enumerate(descriptors):
        os.dup2(descriptor, target)
        os.close(descriptor)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(folder)
    environment.pop("MUJOCO_GL", None)  # which the command line has settled
    os.environ.update(environment.items() - first_environment.items())


def _answer(line: socket.socket, number: int) -> None:
    with suppress(OSError):
        line.sendall(b"%d\n" % number)
