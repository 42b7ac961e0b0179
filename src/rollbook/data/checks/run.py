"""Run every check on a dataset."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rollbook.artifacts.kept_work import NO_WORK, KeptWork
from rollbook.artifacts.manifest import manifests_in, read_manifest
from rollbook.artifacts.ownership import OWNER_MARK
from rollbook.core.dataset import Dataset
from rollbook.core.errors import DataError, UsageError
from rollbook.core.progress import progress
from rollbook.core.registry import resolve
from rollbook.core.workers import map_in_order
from rollbook.data.checks.config import REPLAY_CHECKS, ValidateConfig
from rollbook.data.checks.episodes import EpisodeChecker, Outcome, Resimulate, stated_statistics
from rollbook.data.checks.replays import check_source_fitted
from rollbook.data.checks.report import Report
from rollbook.data.checks.statistics import check_statistics
from rollbook.data.fields import DataPath
from rollbook.data.findings import Finding
from rollbook.data.opening import artifact_folder, format_at, locate, open_damaged
from rollbook.data.quality.calibration import Calibration, calibrate
from rollbook.data.quality.survey import Survey
from rollbook.data.statistics import Moments


def run_checks(
    source: DataPath,
    config: ValidateConfig,
    resimulate: Resimulate,
    workers: int,
    watch: Callable[[Outcome], None] | None = None,
    work: KeptWork = NO_WORK,
) -> Report:
    """Check a dataset, a replay folder, or any other artifact against its manifest.

    `watch` is called with each episode's outcome in turn. An episode's frames are not checked, nor
    is it simulated, if `work` has the result.
    """
    if _is_other_artifact(path := Path(source)):
        return Report(str(path), list(_check_digests(path)), {"digests"}, (), ("digests",))
    artifact = artifact_folder(path)
    findings = list(_check_digests(artifact)) if artifact else []
    ran = {"structure", "digests"} if artifact else {"structure"}
    if check := format_at(path).check:
        found, checked = resolve(check)(path)
        findings = _waived(findings + found, config)
        return Report(str(path), findings, ran | checked, config.accept, REPLAY_CHECKS)
    try:
        dataset = open_damaged(source)
    except DataError as error:
        findings.append(Finding("structure", "error", str(error)))
        return Report(str(path), findings, ran)
    if not len(dataset):
        return Report(str(path), [*findings, Finding("structure", "error", "no episodes")], ran)
    findings += [Finding("structure", "error", message) for message in dataset.damage]
    outcomes, moments = [], dict[str, Moments]()
    shared: dict[frozenset[str], set[str]] = {}  # so that each episode adds little memory
    survey = Survey(calibration := calibrate(dataset))
    for outcome in check_episodes(source, dataset, config, resimulate, workers, work, calibration):
        survey.add(outcome.profiled)
        outcomes.append(outcome)
        findings += outcome.findings
        for name, own in outcome.moments.items():
            moments[name] = own.joined(moments.get(name))
        outcome.moments, outcome.profiled = {}, None
        outcome.ran = shared.setdefault(frozenset(outcome.ran), outcome.ran)
        if watch:
            watch(outcome)
    if reason := next((outcome.unproven for outcome in outcomes if outcome.unproven), ""):
        findings.append(Finding("resimulation", "warning", f"not simulated again: {reason}"))
    findings += [
        *_check_duplicates(outcomes),
        *_check_split_leak(outcomes, dataset.splits or ()),
        *_check_idle_share(outcomes, config),
        *check_source_fitted(getattr(dataset, "attributes", {}) if dataset.is_collected else {}),
    ]
    stated, unreadable = stated_statistics(dataset)
    findings += unreadable
    if stated and not any(finding.check == "structure" for finding in findings):
        findings += check_statistics(stated, moments, None)
        ran.add("statistics")
    repeats = {each.episode for each in findings if each.check in ("duplicates", "split_leak")}
    quality = survey.judge(dataset.splits, repeats)
    # A check passes only if it saw every episode.
    ran |= set.intersection(*(outcome.ran for outcome in outcomes)) | quality.ran
    findings = _waived(findings, config) + quality.findings
    return Report(str(path), findings, ran, config.accept, measures=quality.measures)


def check_episodes(
    source: DataPath,
    dataset: Dataset,
    config: ValidateConfig,
    resimulate: Resimulate,
    workers: int,
    work: KeptWork,
    calibration: Calibration | None = None,
) -> Iterator[Outcome]:
    """Check each episode of the `dataset` at `source`, or of a part's span, and keep the work."""
    indices = range(len(dataset))
    if work.span is not None:
        indices = indices[work.span.start : work.span.stop]
    make_checker = partial(EpisodeChecker, source, config, resimulate, work, calibration)
    with progress(f"validate {dataset.task or dataset.name}", len(indices)) as advance:
        for outcome in map_in_order(make_checker, indices, workers):
            while outcome.costly:
                work.keep(*outcome.costly.popitem())
            yield outcome
            advance(1)


def _is_other_artifact(path: Path) -> bool:
    try:
        locate(path)
    except UsageError:
        return (path / OWNER_MARK).exists() or bool(manifests_in(path))
    return False


def _waived(findings: list[Finding], config: ValidateConfig) -> list[Finding]:
    return [
        replace(finding, severity="warning") if finding.check in config.accept else finding
        for finding in findings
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
            yield Finding(
                "idle_steps", "warning", message, index, value=outcome.idle_steps / outcome.steps
            )
    idle, steps = sum(o.idle_steps for o in outcomes), sum(o.steps for o in outcomes)
    if idle > limit * steps:
        message = f"nothing moves in {idle / steps:.0%} of all steps; max_idle_share is {limit}"
        yield Finding("idle_steps", "error", message, value=idle / steps)
