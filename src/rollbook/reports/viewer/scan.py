"""Go through a dataset in the background, while the viewer already shows its episodes."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

from rollbook.core.errors import RollbookError
from rollbook.core.identity import identity_of
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.checks.episodes import Outcome
from rollbook.data.checks.report import Report
from rollbook.data.checks.run import run_checks
from rollbook.data.fields import DataPath
from rollbook.data.findings import Finding
from rollbook.data.opening import open_damaged
from rollbook.data.quality.calibration import calibrate
from rollbook.data.quality.measures import Measures
from rollbook.data.quality.profile import profile_of
from rollbook.data.quality.survey import Survey
from rollbook.reports.dataset_view import read_without_images
from rollbook.reports.episode_view import row_of
from rollbook.reports.findings import by_episode
from rollbook.sim.resimulate import Resimulation


class _StoppedError(Exception):
    pass


class BackgroundScan:
    """A thread that lists and measures the episodes, and then validates them.

    It pauses for requests. If `source` joins several datasets, those are its `inputs`.
    """

    def __init__(
        self, source: DataPath, config: ValidateConfig, inputs: Sequence[DataPath]
    ) -> None:
        self._source, self._config, self._inputs = source, config, inputs
        self.rows: list[dict[str, Any]] = []
        self.measures: Sequence[Measures] = ()  # once all rows are there
        self.findings: dict[int, Any] = {}  # by episode
        self.checked = 0
        self.report: dict[str, Any] | None = None  # once it is done
        self.failed: set[str] = set()  # the checks that it fails by then, or any of its inputs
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

    @property
    def has_ended(self) -> bool:
        """Whether the thread has run, with or without a report."""
        return self._thread.ident is not None and not self._thread.is_alive()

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
                self._list_and_measure()
                reports = [run_checks(self._source, self._config, Resimulation, 1, self._note)]
                for each in self._inputs:
                    reports.append(run_checks(each, self._config, Resimulation, 1, self._wait))
            except (RollbookError, OSError) as error:
                stopped = Finding("structure", "error", f"validation stopped: {error}")
                reports = [Report("", [stopped], ())]
            findings = (finding for report in reports for finding in report.findings)
            self.failed = {each.check for each in findings if each.severity == "error"}
            self.findings = by_episode((found := reports[0].as_json())["findings"])
            self.report = found | {"params": self._config.model_dump(mode="json")}

    def _list_and_measure(self) -> None:
        """Do the quick part first, since frames and simulating again can take an hour."""
        dataset = open_damaged(self._source)  # its own, since readers keep their place
        survey = Survey(calibration := calibrate(dataset))
        for index in range(len(dataset)):
            episode = read_without_images(dataset, index)
            identity = None if episode is None else identity_of(episode)
            self.rows.append(row_of(dataset, index, episode) | {"identity": identity})
            survey.add(profile_of(episode, calibration, is_collected=dataset.is_collected))
            self._wait()
        quality = survey.judge(dataset.splits, ())
        self.findings = dict(by_episode(list(map(asdict, quality.findings))))
        self.measures = quality.measures

    def _note(self, outcome: Outcome) -> None:
        if outcome.findings:
            earlier = self.findings.get(self.checked, ())
            self.findings[self.checked] = [*map(asdict, outcome.findings), *earlier]
        self.checked += 1
        self._wait()

    def _wait(self, _: object = None) -> None:
        with self._change:
            self._change.wait_for(lambda: self._is_stopped or not self._requests)
        if self._is_stopped:
            raise _StoppedError
