"""Run every check on a dataset."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rollbook.core.documents import write_json
from rollbook.core.errors import DataError, UsageError
from rollbook.core.manifest import read_manifest
from rollbook.core.progress import progress
from rollbook.core.staging import OWNER_MARK
from rollbook.core.workers import map_in_order
from rollbook.datasets.opening import artifact_folder, locate, open_dataset
from rollbook.validation.config import REPLAY_CHECKS, ValidateConfig
from rollbook.validation.episodes import EpisodeChecker, Outcome
from rollbook.validation.findings import Finding, Report


def validate(path: Path | str, config: ValidateConfig | None = None, workers: int = 1) -> Report:
    """Check a dataset or a replay folder. Faults come back as findings, not as exceptions.

    Any other artifact, such as a checkpoint, is checked against its manifest.
    """
    path, config = Path(path), config or ValidateConfig()
    if _is_other_artifact(path):
        return Report(str(path), list(_check_digests(path)), {"digests"}, (), ("digests",))
    artifact = artifact_folder(path)
    findings = list(_check_digests(artifact)) if artifact else []
    ran = {"structure", "digests"} if artifact else {"structure"}
    if locate(path)[0] == "yarr":
        from rollbook.validation.replay import check_replay

        found, checked = check_replay(path)
        findings = _waived(findings + found, config)
        return Report(str(path), findings, ran | checked, config.accept, REPLAY_CHECKS)
    try:
        dataset = open_dataset(path)
    except DataError as error:
        findings.append(Finding("structure", "error", str(error)))
        return Report(str(path), findings, ran)
    outcomes = []
    make_checker = partial(EpisodeChecker, path, config)
    with progress(f"validate {dataset.task or dataset.name}", len(dataset)) as advance:
        for outcome in map_in_order(make_checker, range(len(dataset)), workers):
            outcomes.append(outcome)
            findings += outcome.findings
            advance(1)
    findings += [
        *_check_duplicates(outcomes),
        *_check_split_leak(outcomes, dataset.splits or ()),
        *_check_idle_share(outcomes, config),
    ]
    # A check passes only if it saw every episode.
    ran |= set.intersection(*(outcome.ran for outcome in outcomes))
    return Report(str(path), _waived(findings, config), ran, config.accept)


def gate(out: Path, dataset: Path, *, config: ValidateConfig, workers: int = 1) -> dict[str, Any]:
    """Save the report on `dataset` to `out` if it passes, and otherwise raise its findings."""
    report = validate(dataset, config, workers)
    report.require_ok()
    write_json(out / "report.json", report.as_json())
    return {"ok": True, "warnings": len(report.findings)}


def _is_other_artifact(path: Path) -> bool:
    try:
        locate(path)
    except UsageError:
        return (path / OWNER_MARK).exists() or any(path.glob("manifest-*.json"))
    return False


def _waived(findings: list[Finding], config: ValidateConfig) -> list[Finding]:
    return [
        dataclasses.replace(each, severity="warning") if each.check in config.accept else each
        for each in findings
    ]


def _check_digests(path: Path) -> Iterator[Finding]:
    try:
        faults = read_manifest(path).faults(path)
    except DataError as error:
        faults = [str(error)]
    return (Finding("digests", "error", fault) for fault in faults)


def _repeats(fingerprints: Sequence[bytes | None]) -> Iterator[tuple[int, int]]:
    """Pair each episode that repeats an earlier one with the first of its kind."""
    first_seen: dict[bytes, int] = {}
    for index, fingerprint in enumerate(fingerprints):
        if fingerprint is not None and first_seen.setdefault(fingerprint, index) != index:
            yield index, first_seen[fingerprint]


def _check_duplicates(outcomes: list[Outcome]) -> Iterator[Finding]:
    for index, first in _repeats([outcome.fingerprint for outcome in outcomes]):
        message = f"the states and actions repeat those of episode {first}"
        yield Finding("duplicates", "error", message, index)


def _check_split_leak(outcomes: list[Outcome], splits: Sequence[str]) -> Iterator[Finding]:
    for index, first in _repeats([outcome.action_fingerprint for outcome in outcomes]):
        if splits[index] != splits[first]:
            message = (
                f"this episode of {splits[index]} repeats the actions of episode {first}, "
                f"which is in {splits[first]}"
            )
            yield Finding("split_leak", "error", message, index, field="action")


def _check_idle_share(outcomes: list[Outcome], config: ValidateConfig) -> Iterator[Finding]:
    limit = config.max_idle_share
    for index, outcome in enumerate(outcomes):
        if outcome.idle_steps > limit * outcome.steps:
            message = f"nothing moves in {outcome.idle_steps} of {outcome.steps} steps"
            yield Finding("idle_steps", "warning", message, index)
    idle, steps = sum(o.idle_steps for o in outcomes), sum(o.steps for o in outcomes)
    if idle > limit * steps:
        message = f"nothing moves in {idle / steps:.0%} of all steps; max_idle_share is {limit}"
        yield Finding("idle_steps", "error", message)
