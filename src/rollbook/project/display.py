"""Show a run: a bar for each running job in a terminal, and a line for each job that has ended.

Snakemake's logger plugin `rollbook` hands its events to a `RunDisplay`.
"""

import logging
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rollbook.core.digests import MANIFEST_NAME
from rollbook.core.display import in_time, printable
from rollbook.project.failures import cause_of, remarks_in
from rollbook.project.folders import LIVE, TARGETS
from rollbook.project.labels import describe_progress, label_of
from rollbook.project.monitor import running_jobs

_SECONDS_BETWEEN_LOOKS = 0.25
_FIRST_FIGURES_SECONDS, _LEAST_GAP_SECONDS, _MOST_GAP_SECONDS = 2, 10, 600
_PAGE_RULES = {"agent_page": "page", "data_page": "page"}
_EXIT = re.compile(r"exit status (\d+)|died with <Signals\.\w+: (\d+)>")


@dataclass
class _Job:
    label: str
    folder: str  # of its artifact; empty for a rule of the user's own
    log: Path | None
    started: float
    is_submitted: bool  # to a cluster
    state: dict[str, Any] | None = None  # the last that it wrote
    reported: float | None = None  # when its figures were last printed


class RunDisplay:
    """Writes to stderr. `format` is Snakemake's own, for the messages that are passed on."""

    def __init__(self, format: Callable[[logging.LogRecord], str]) -> None:
        self._format, self._lock = format, threading.RLock()
        self._console = Console(
            stderr=True, force_terminal=sys.stderr.isatty(), highlight=False, soft_wrap=True
        )
        self._running: dict[int, _Job] = {}
        self._done, self._total, self._tries = 0, 0, dict[str, int]()
        self._said: set[str] = set()  # causes and remarks
        self._exits: dict[str, int] = {}  # the failed commands' exit codes
        self._notices: list[str] | None = []  # shown only if Snakemake was not asked to run jobs
        self._is_stopping, self._is_closed = False, threading.Event()
        self._live: Live | None = None

    def handle(self, record: logging.LogRecord) -> None:
        """Take in one of Snakemake's events."""
        event, message = str(getattr(record, "event", "")), str(record.getMessage())
        values: Any = record
        with self._lock:
            if event == "run_info":
                counts = values.stats
                self._total = counts["total"] - sum(counts.get(r, 0) for r in ("all", *TARGETS))
                self._begin()
            elif event == "job_info" and (job := _job_of(values)):
                self._running[values.jobid] = job
            elif event == "job_info":  # a target, which does no work
                self._total -= values.rule_name not in ("all", *TARGETS)
            elif event == "job_finished":
                self._finish(values.job_id)
            elif event == "job_error":
                self._fail(values.jobid, values.rule_msg)
            elif message.startswith("Nothing to be done"):
                self._notices = None
            elif message.startswith("Terminating processes"):
                self._is_stopping = True
                self._say("stopping; trainings get time to save, and go on in the next run")
            elif record.levelno >= logging.WARNING:
                self._pass_on(record, event, message)
            elif self._notices is not None and not event:
                self._notices.append(message)

    def close(self) -> None:
        """Take the bars away."""
        self._is_closed.set()
        if self._live:
            self._live.stop()
        if self._notices and not self._said:
            self._say("\n".join(self._notices))
        self._notices = None

    def _begin(self) -> None:
        self._notices = None
        if self._console.is_terminal and not (self._console.is_dumb_terminal or self._live):
            self._live = Live(
                console=self._console, auto_refresh=False, transient=True, redirect_stdout=False
            )
            self._live.start()
        threading.Thread(target=self._keep_looking, daemon=True).start()

    def _keep_looking(self) -> None:
        while not self._is_closed.wait(_SECONDS_BETWEEN_LOOKS):
            states = {state["path"]: state for state in running_jobs()}
            with self._lock:
                for job in self._running.values():
                    job.state = states.get(job.folder, job.state)
                    self._report_figures(job)
                if self._live and not self._is_closed.is_set():
                    self._live.update(self._bars(), refresh=True)

    def _report_figures(self, job: _Job) -> None:
        """Name the live page. Without bars, print a long training's figures, ever more rarely."""
        now = time.time()
        if not (job.state and job.state["figures"]) or now - job.started < _FIRST_FIGURES_SECONDS:
            return
        self._say_once(f"curves as they come: {LIVE}/index.html, or tensorboard --logdir logs")
        gap = min(max((now - job.started) / 4, _LEAST_GAP_SECONDS), _MOST_GAP_SECONDS)
        ends_soon = now < (job.state["expected_end"] or 0) < now + _LEAST_GAP_SECONDS
        is_first = job.reported is None and not ends_soon
        if not self._live and (is_first or now - (job.reported or job.started) > gap):
            self._say_once(f"{job.label}: {describe_progress(job.state, now)}")
            job.reported = now

    def _bars(self) -> RenderableType:
        now, table = time.time(), Table.grid(padding=(0, 1))
        width = self._console.width
        table.add_column(no_wrap=True, max_width=width // 3)
        table.add_column(width=width // 8)
        table.add_column(no_wrap=True, max_width=width - width // 3 - width // 8 - 3)
        jobs = sorted(self._running.values(), key=lambda job: job.state is None)
        shown = jobs[: max(self._console.height - 3, 1)]
        for job in shown:
            state = job.state or {"total": None, "done": 0}
            text = describe_progress(job.state, now) if job.state else ""
            text = "submitted" if job.is_submitted and not job.state else text
            bar = ProgressBar(state["total"] or None, state["done"])
            table.add_row(Text(job.label), bar, Text(text or in_time(now - job.started)))
        more = f"; {len(jobs) - len(shown)} more are under way" if jobs[len(shown) :] else ""
        return Group(table, Text(f"{self._done} of {self._total} jobs done{more}", "dim"))

    def _finish(self, number: int) -> None:
        if (job := self._running.pop(number, None)) is None:
            return
        self._done += 1
        remarks, figures = remarks_in(job.log)
        took = in_time(time.time() - job.started) + (f"; {figures}" if figures else "")
        self._say(f"[{self._done}/{self._total}] {job.label} ({took})")
        for remark in remarks:
            self._say_once(f"  {remark}")

    def _fail(self, number: int, from_scheduler: str | None) -> None:
        """Snakemake reports a failure again at the end, when it is no longer `_running`."""
        if (job := self._running.pop(number, None)) is None:
            return
        codes = (code for text, code in self._exits.items() if job.log and str(job.log) in text)
        code = next(codes, None)
        self._exits = {text: c for text, c in self._exits.items() if str(job.log) not in text}
        if self._is_stopping:
            return
        cause = cause_of(job.log, code)
        self._tries[job.label] = tries = self._tries.get(job.label, 0) + 1
        self._say(f"{job.label} failed" + (f" at try {tries}" if tries > 1 else ""), "bold red")
        if from_scheduler and job.is_submitted:  # such as a time limit
            self._say(f"  {printable(from_scheduler.partition('. ')[0].strip())}")
        if cause:
            self._say("  for the same cause as above" if cause in self._said else _indented(cause))
            self._said.add(cause)
        if job.log and tries == 1:
            self._say(f"  log: {printable(str(job.log))}")

    def _pass_on(self, record: logging.LogRecord, event: str, message: str) -> None:
        """Print a warning or an error of Snakemake's own, unless it only says that a job failed."""
        if "-m rollbook job" in message and (found := _EXIT.search(message)):
            self._exits[message] = int(found[1]) if found[1] else 128 + int(found[2])
        elif event != "group_error" and not _is_about_failed_jobs(message):
            self._say_once(self._format(record))

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)

    def _say(self, text: str, style: str = "") -> None:
        with suppress(BrokenPipeError):
            if self._console.is_terminal:
                self._console.print(Text(text, style))
            else:
                print(text, file=sys.stderr, flush=True)


def _job_of(record: Any) -> _Job | None:
    """Describe the job that a `job_info` event announces. None: it has no output."""
    outputs, logs = (
        [Path(re.sub(r" \([a-z ]+\)$", "", name)) for name in names]  # such as " (update)"
        for names in (record.output, record.log)
    )
    if not outputs:
        return None
    if is_ours := MANIFEST_NAME.fullmatch(outputs[0].name):
        label = label_of(_PAGE_RULES.get(record.rule_name, record.rule_name), outputs[0].parent)
    else:
        label = printable(" ".join([record.rule_name, *map(str, record.wildcards.values())]))
    folder = outputs[0].parent.as_posix() if is_ours else ""
    return _Job(label, folder, logs[0] if logs else None, time.time(), not record.local)


def _is_about_failed_jobs(message: str) -> bool:
    phrases = ("Exiting because a job", "At least one job did not", "Job failed, going on")
    # Snakemake looks for an earlier manifest to put back, and a job never removes one.
    is_about_backup = message.startswith("Cannot restore") and "manifest-" in message
    return is_about_backup or any(
        text in message for text in (*phrases, "Trying to restart job", "--keep-incomplete mode")
    )


def _indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines())
