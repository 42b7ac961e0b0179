"""Which jobs are running, and which artifacts a run would build and why."""

import math
import socket
import time
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from rollbook.artifacts.manifest import Manifest, read_manifest
from rollbook.core.display import in_time
from rollbook.core.errors import DataError, shorten
from rollbook.project.folders import PUBLISHED, SUMMARY
from rollbook.project.freshness import Freshness
from rollbook.project.labels import describe_progress
from rollbook.project.monitor import running_jobs
from rollbook.project.plan import Plan
from rollbook.stages.job import Job
from rollbook.stages.reuse import outdated_read


class Status(NamedTuple):
    """The state of one artifact."""

    path: str
    stage: str
    key: str
    state: Literal["fresh", "stale", "missing"]
    reasons: list[str]


def status(plan: Plan, *, checks_digests: bool = False) -> list[Status]:
    """Compare each planned artifact with what is on disk."""
    freshness = Freshness(checks_digests=checks_digests)
    return [_status_of(job, freshness) for job in plan.jobs.values()]


def running() -> list[dict[str, Any]]:
    """List the jobs that are at work, with how far each is. Times are seconds since 1970."""
    states = running_jobs()
    for state in states:  # JSON has no NaN
        state["figures"] = {k: v for k, v in state["figures"].items() if math.isfinite(v)}
    return states


def describe_running(state: Mapping[str, Any]) -> str:
    """Say in one line how far a job is, and when it should end."""
    now, end = time.time(), state["expected_end"]
    facts = [describe_progress(state, now), f"at work for {in_time(now - state['started'])}"]
    if end:
        day, tense = (
            "%a " if abs(end - now) > 12 * 3600 else "",
            "end" if end > now - 60 else "have ended",
        )
        facts.append(time.strftime(f"should {tense} at {day}%H:%M", time.localtime(end)))
    place = "" if state["host"] == socket.gethostname() else f" on {state['host']}"
    return f"{state['label']}{place}: {'; '.join(filter(None, facts))}"


def _status_of(job: Job, freshness: Freshness) -> Status:
    names = (str(job.out), job.stage.name, job.artifact.key)
    if job.artifact.manifest.exists():
        if fault := freshness.fault(job):
            return Status(*names, "stale", [fault])
        if inputs := freshness.waits_for(job):
            more = f" and {len(inputs) - 1} more" if len(inputs) > 1 else ""
            return Status(*names, "stale", [f"upstream is not current: {inputs[0]}{more}"])
        lost = [f"{path} is missing" for path in PUBLISHED if not path.exists()]
        if job.out == SUMMARY and lost:
            return Status(*names, "stale", lost)
        return Status(*names, "fresh", [])
    if not job.out.is_dir() or not any(job.out.iterdir()):
        return Status(*names, "missing", ["not built yet"])
    try:
        reasons = list(_reasons(job, read_manifest(job.out)))
    except DataError as error:
        reasons = [str(error)]
    return Status(*names, "stale", reasons)


def _reasons(job: Job, built: Manifest) -> Iterator[str]:
    yield from _changes(built.params, job.recipe.params)
    yield from _changes(built.simulators, job.recipe.simulators)
    if built.source != job.recipe.source:
        is_users = built.source.partition("+")[0] == job.recipe.source.partition("+")[0]
        yield f"{'your code or files' if is_users else 'the version'} of {job.stage.name} changed"
    if fault := outdated_read(job, built):
        yield fault
    if built.inputs != job.recipe.inputs:
        changed = [str(each.path) for each in job.inputs if each.key not in built.inputs]
        more = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
        yield f"upstream changed: {changed[0]}{more}" if changed else "an input was removed"


def _changes(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _changes(old.get(key), new.get(key), f"{name}.{key}" if name else key)
    elif old != new:
        yield f"{name.removeprefix('config.')}: {shorten(old, 40)} -> {shorten(new, 40)}"
