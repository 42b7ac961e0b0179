"""Progress on stderr: a bar in a terminal, a line now and then in a log.

`ACTIVITY` holds the same for a project's job, which shows it to `rollbook run` and `status`.
"""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

_SECONDS_BETWEEN_LINES = 10
_MOST_POINTS = 600  # of a live curve


class Activity:
    """What this process is doing, how far it is, and the figures that a training has logged."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all, for a new job."""
        self.curves: dict[str, list[tuple[int, float]]] = {}
        self._next_phase = ""
        self.begin("", None)

    def label_next(self, phase: str) -> None:
        """Give the next part of the work a name that says more than its own."""
        self._next_phase = phase

    def begin(self, phase: str, total: int | None) -> None:
        """Start a part of the work, which has `total` units if that is known."""
        self.phase, self.total, self.done = self._next_phase or phase, total, 0
        self._next_phase = ""
        self._first: tuple[float, int] | None = None  # what an earlier try did took no time now
        self._latest = 0.0

    def reach(self, done: int, at: float | None = None) -> None:
        """Note that so many units were finished at a time, by default now."""
        self.done, self._latest = done, time.time() if at is None else at
        if self._first is None or done < self._first[1]:
            self._first = self._latest, done

    def record(self, step: int, figures: Mapping[str, float]) -> None:
        """Add to the curves. A resumed training replaces the points from its step on."""
        for name, value in figures.items():
            points = self.curves.get(name, [])
            if points and points[-1][0] >= step:
                points = [point for point in points if point[0] < step]
            if len(points) >= _MOST_POINTS:  # which are thinned evenly along the steps
                gap = (step - points[0][0]) / (_MOST_POINTS / 2)
                points = list({point[0] // gap: point for point in points}.values())
            points.append((step, value))
            self.curves = self.curves | {name: points}  # another thread may be reading the old one

    @property
    def figures(self) -> dict[str, float]:
        """The latest value of each curve."""
        return {name: points[-1][1] for name, points in self.curves.items()}

    @property
    def expected_end(self) -> float | None:
        """The time at which this part should be done, at its speed so far."""
        if not (self.total and self._first and self.done > self._first[1]):
            return None
        pace = (self._latest - self._first[0]) / (self.done - self._first[1])
        return self._latest + pace * (self.total - self.done)


ACTIVITY = Activity()


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished units of `total`."""
    ACTIVITY.begin(label, total)
    label, done = ACTIVITY.phase, 0
    with _bar(label, total) if sys.stderr.isatty() else _lines(label, total) as show:

        def advance(count: int) -> None:
            nonlocal done
            done += count
            ACTIVITY.reach(done)
            if count:
                show(done)

        yield advance
    ACTIVITY.begin("", None)


@contextmanager
def _bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)


@contextmanager
def _lines(label: str, total: int) -> Iterator[Callable[[int], None]]:
    last_line = time.monotonic()

    def show(done: int) -> None:
        nonlocal last_line
        if done == total or time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            print(f"{label}: {done}/{total}", file=sys.stderr, flush=True)
            last_line = time.monotonic()

    yield show
