"""Run every check on a store."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from rollbook.core.documents import write_json
from rollbook.core.errors import DataError
from rollbook.core.manifest import read_manifest
from rollbook.core.progress import progress
from rollbook.core.workers import map_in_order
from rollbook.envs.metaworld.catalogue import HAND
from rollbook.envs.metaworld.simulator import Simulator
from rollbook.store.reader import Store, check_is_store
from rollbook.validation import frames, values
from rollbook.validation.config import ValidateConfig
from rollbook.validation.findings import CHECKS, Finding, Report
from rollbook.validation.resimulation import check_resimulation

_FRAME_CHECKS = frozenset({"blank_frames", "frozen_frames"})
_CONTENT_CHECKS = frozenset(CHECKS) - {"digests", "structure"}


def validate(path: Path | str, config: ValidateConfig | None = None, workers: int = 1) -> Report:
    """Check a store. Faults in the data come back as findings, not as exceptions."""
    path, config = Path(path), config or ValidateConfig()
    check_is_store(path)
    findings = list(_check_digests(path))
    try:
        store = Store(path)
    except DataError as error:
        findings.append(Finding("structure", "error", str(error)))
        return Report(str(path), findings, _CONTENT_CHECKS)
    outcomes = []
    make_checker = partial(_EpisodeChecker, path, config)
    with progress(f"validate {store.task}", len(store)) as advance:
        for outcome in map_in_order(make_checker, range(len(store)), workers):
            outcomes.append(outcome)
            findings += outcome.findings
            advance(1)
    findings += [*_check_duplicates(outcomes), *_check_idle_share(outcomes, config)]
    return Report(str(path), findings, frozenset().union(*(o.skipped for o in outcomes)))


def gate(out: Path, store: Path, *, config: ValidateConfig, workers: int = 1) -> dict[str, Any]:
    """Save the report on `store` to `out` if it passes, and otherwise raise its findings."""
    report = validate(store, config, workers)
    report.require_ok()
    write_json(out / "report.json", report.as_json())
    return {"ok": True, "warnings": len(report.findings)}


@dataclass
class _Outcome:
    findings: list[Finding] = field(default_factory=list)
    skipped: frozenset[str] = frozenset()
    fingerprint: bytes | None = None
    # Of successes only: a kept failure mostly stands still until the step limit.
    steps: int = 0
    idle_steps: int = 0


class _EpisodeChecker:
    def __init__(self, path: Path, config: ValidateConfig) -> None:
        self._store = Store(path)
        self._simulator = Simulator(self._store.task)
        self._tolerance = config.tolerance

    def __call__(self, index: int) -> _Outcome:
        outcome = _Outcome(skipped=_CONTENT_CHECKS)
        try:
            self._check(index, outcome)
        except DataError as error:
            outcome.findings.append(Finding("structure", "error", str(error), index))
        return outcome

    def _check(self, index: int, outcome: _Outcome) -> None:
        episode = self._store.episode(index, cameras=())
        outcome.findings += [
            *values.check_finite(episode, index),
            *values.check_action_range(episode, index),
            *check_resimulation(episode, index, self._simulator, self._tolerance),
        ]
        outcome.fingerprint = values.fingerprint(episode)
        if episode.success:
            outcome.steps, outcome.idle_steps = len(episode), values.count_idle_steps(episode)
        outcome.skipped = _FRAME_CHECKS
        hand = episode.observations["state"][:, HAND]
        for camera in self._store.cameras:
            pictures = self._store.frames(index, camera)
            if min(pictures.shape[1:3]) < frames.MIN_SIDE:
                return
            outcome.findings += [
                *frames.check_blank(pictures, camera, index),
                *frames.check_frozen(pictures, hand, camera, index),
            ]
        if self._store.cameras:
            outcome.skipped = frozenset()


def _check_digests(path: Path) -> Iterator[Finding]:
    try:
        faults = read_manifest(path).faults(path)
    except DataError as error:
        faults = [str(error)]
    return (Finding("digests", "error", fault) for fault in faults)


def _check_duplicates(outcomes: list[_Outcome]) -> Iterator[Finding]:
    first_seen: dict[bytes, int] = {}
    for index, outcome in enumerate(outcomes):
        if outcome.fingerprint is not None:
            first = first_seen.setdefault(outcome.fingerprint, index)
            if first != index:
                message = f"the states and actions repeat those of episode {first}"
                yield Finding("duplicates", "error", message, index)


def _check_idle_share(outcomes: list[_Outcome], config: ValidateConfig) -> Iterator[Finding]:
    limit = config.max_idle_share
    for index, outcome in enumerate(outcomes):
        if outcome.idle_steps > limit * outcome.steps:
            message = f"nothing moves in {outcome.idle_steps} of {outcome.steps} steps"
            yield Finding("idle_steps", "warning", message, index)
    idle, steps = sum(o.idle_steps for o in outcomes), sum(o.steps for o in outcomes)
    if idle > limit * steps:
        message = f"nothing moves in {idle / steps:.0%} of all steps; max_idle_share is {limit}"
        yield Finding("idle_steps", "error", message)
