"""Give a training time to save when it is told to stop, and never take it for finished then."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from rollbook.core.errors import UsageError, shorten

_STOPS = (signal.SIGTERM, signal.SIGINT)
_VARIABLE = "ROLLBOOK_SECONDS_TO_SAVE"
_USUAL_SECONDS = 30  # what SLURM allows between SIGTERM and SIGKILL, by default
SECONDS_TO_LEAVE = 5  # after the saving, for the job itself

_received: set[int] = set()
_pipes: list[int] = []  # from which the numbers of arriving signals are read


def seconds_to_save() -> int:
    """Give the time between the request to stop and the kill."""
    text = os.environ.get(_VARIABLE) or str(_USUAL_SECONDS)
    if not (text.isdecimal() and len(text) < 7):
        raise UsageError(f"{_VARIABLE} must be a whole number of seconds, found {shorten(text)}")
    return int(text)


@contextmanager
def time_to_save() -> Iterator[None]:
    """Let the block save after SIGTERM or Ctrl-C, and then stop, however it ends.

    SIGTERM raises `SystemExit` in the block, unless that has set a handler of its own. A block
    that catches the signal and returns has still not finished its work.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    seconds_to_save()  # a bad value is refused now, and not at the signal
    reading, writing = os.pipe()
    for end in (reading, writing):
        os.set_blocking(end, False)
    # Python writes to this pipe whichever handler is set.
    earlier_pipe = signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    _pipes.append(reading)
    try:
        with _handled_by({signal.SIGTERM: _leave, signal.SIGINT: signal.getsignal(signal.SIGINT)}):
            yield
    finally:
        signal.set_wakeup_fd(earlier_pipe)
        is_asked_to_stop()
        received = _received.copy()
        _received.clear()
        os.close(_pipes.pop())
        os.close(writing)
        if signal.SIGTERM in received:
            signal.alarm(0)
            signal.raise_signal(signal.SIGTERM)  # for the handler from before the block
            raise SystemExit(128 + signal.SIGTERM)
        if received:
            raise KeyboardInterrupt


@contextmanager
def stop_deferred() -> Iterator[None]:
    """Within `time_to_save`, raise nothing at a signal: the block asks `is_asked_to_stop`."""

    def note(number: int, _: object) -> None:
        if number == signal.SIGTERM:
            _start_countdown()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # Ctrl-C again stops at once

    is_possible = _pipes and threading.current_thread() is threading.main_thread()
    with _handled_by(dict.fromkeys(_STOPS if is_possible else (), note)):
        yield


def is_asked_to_stop() -> bool:
    """Tell whether SIGTERM or Ctrl-C has arrived within `time_to_save`."""
    with suppress(BlockingIOError, IndexError):
        _received.update(set(os.read(_pipes[-1], 2**16)).intersection(_STOPS))
    return bool(_received)


def _leave(number: int, _: object) -> None:
    _start_countdown()
    raise SystemExit(128 + number)


def _start_countdown() -> None:
    """Let no second SIGTERM interrupt the saving, and let no saving hang for ever."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.alarm(seconds_to_save() + SECONDS_TO_LEAVE)


@contextmanager
def _handled_by(handlers: dict[signal.Signals, Any]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _forget_in_fork() -> None:
    """A signal for a forked worker, as from the pool that ends it, is none for the training."""
    if _pipes:
        signal.set_wakeup_fd(-1)
        _pipes.clear()


os.register_at_fork(after_in_child=_forget_in_fork)
