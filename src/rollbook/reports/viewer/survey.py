"""Go through a dataset in the background, while the viewer already shows its episodes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

from rollbook.core.errors import RollbookError
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.checks.episodes import Outcome
from rollbook.data.checks.report import Report
from rollbook.data.checks.run import run_checks
from rollbook.data.fields import DataPath
from rollbook.data.findings import Finding
from rollbook.data.opening import open_damaged
from rollbook.reports.dataset_view import read_without_images
from rollbook.reports.episode_view import row_of
from rollbook.reports.findings import by_episode
from rollbook.sim.resimulate import Resimulation


class _StoppedError(Exception):
    pass


class BackgroundScan:
    """A thread that lists the episodes and then validates them. It pauses for requests."""

    def __init__(self, source: DataPath, config: ValidateConfig) -> None:
        self._source, self._config = source, config
        self.rows: list[dict[str, Any]] = []
        self.findings: dict[int, Any] = {}  # by episode
        self.checked = 0
        self.report: dict[str, Any] | None = None  # once it is done
        self._requests, self._is_stopped, self._change = 0, False, threading.Condition()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        """Start the thread, unless it has been started."""
        with self._change:
            if self._thread.ident is None:
                self._thread.start()

    def finished(self) -> dict[str, Any]:
        """Wait for the report."""
        self.start()
        self._thread.join()
        if self.report is None:
            raise RollbookError("validation did not finish")
        return self.report

    def close(self) -> None:
        """Stop the thread after its current episode."""
        with self._change:
            self._is_stopped = True
            self._change.notify_all()
        if self._thread.is_alive():
            self._thread.join(2)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Pause the scan, so that a request has the interpreter to itself."""
        with self._change:
            self._requests += 1
        try:
            yield
        finally:
            with self._change:
                self._requests -= 1
                self._change.notify_all()

    def _run(self) -> None:
        with suppress(_StoppedError):
            try:
                dataset = open_damaged(self._source)  # its own, since readers keep their place
                for index in range(len(dataset)):
                    self.rows.append(row_of(dataset, index, read_without_images(dataset, index)))
                    self._wait()
                report = run_checks(self._source, self._config, Resimulation, 1, self._note)
            except (RollbookError, OSError) as error:
                report = Report(
                    "", [Finding("structure", "error", f"validation stopped: {error}")], ()
                )
            self.findings = by_episode((found := report.as_json())["findings"])
            self.report = found | {"params": self._config.model_dump(mode="json")}

    def _note(self, outcome: Outcome) -> None:
        if outcome.findings:
            self.findings[self.checked] = [asdict(finding) for finding in outcome.findings]
        self.checked += 1
        self._wait()

    def _wait(self) -> None:
        with self._change:
            self._change.wait_for(lambda: self._is_stopped or not self._requests)
        if self._is_stopped:
            raise _StoppedError
