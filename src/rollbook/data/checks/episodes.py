"""Run on one episode each check that can apply to it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from rollbook.artifacts.kept_work import KeptWork
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError
from rollbook.core.lazy import pieces
from rollbook.core.parts import observation_features, positions_of
from rollbook.core.registry import TASKS
from rollbook.data.checks import conventions, frames, replays, values
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.checks.repeats import FrameScan, scan_frames
from rollbook.data.checks.statistics import check_statistics, moments_of
from rollbook.data.fields import DataPath
from rollbook.data.findings import CannotCheckError, Finding
from rollbook.data.formats.checksums import Checksums
from rollbook.data.formats.reading import ColumnDataset, StatedStatistics
from rollbook.data.formats.store.layout import VIDEO_ENCODING
from rollbook.data.formats.store.reader import Store
from rollbook.data.motion import idle_steps, moving_parts
from rollbook.data.opening import open_damaged
from rollbook.data.quality.calibration import Calibration
from rollbook.data.quality.profile import Profiled, profile_of
from rollbook.data.statistics import Moments


class Resimulation(Protocol):
    """The check that simulates a dataset's episodes again."""

    def __call__(self, episode: Episode, index: int) -> Iterable[Finding]:
        """Raises `CannotCheckError` where it does not apply, with any reason for the user."""

    def conditions(self, episode: Episode) -> object:
        """Give, as JSON values, all that the result depends on beside the episode."""


Resimulate = Callable[[Any, float], Resimulation]  # given a dataset and the tolerance


@dataclass
class Outcome:
    """The result of checking one episode."""

    findings: list[Finding] = field(default_factory=list)
    ran: set[str] = field(default_factory=set)
    unproven: str = ""  # why it was not simulated again, if that deserves a warning
    fingerprint: bytes | None = None
    action_fingerprint: bytes | None = None
    # Both stay 0 for a failed episode, which mostly stands still until the step limit.
    steps: int = 0
    idle_steps: int = 0
    moments: dict[str, Moments] = field(default_factory=dict)  # of fields with stated statistics
    profiled: Profiled | None = None  # for the checks of quality
    # The costly checks by the keys of their work: what they found, and which they were.
    costly: dict[str, tuple[list[Finding], set[str]]] = field(default_factory=dict)

    def note(self, check: str, findings: Iterable[Finding] = ()) -> None:
        """Record that a check ran, and what it found."""
        self.findings += findings
        self.ran.add(check)


_Check = Callable[[Episode, int, Outcome], None]


def stated_statistics(dataset: object) -> tuple[StatedStatistics, list[Finding]]:
    """Give the figures that a dataset claims for all its episodes, or why they cannot be read."""
    try:
        return dataset.stated_statistics(None) if isinstance(dataset, ColumnDataset) else {}, []
    except DataError as error:
        return {}, [Finding("statistics", "error", str(error))]


def _has_original_rate(episode: Episode, task_fps: int | None) -> bool:
    """Tell whether it was not resampled: by its task's rate, or else by its provenance."""
    if task_fps:
        return episode.fps in (None, task_fps)
    return not (episode.provenance and episode.provenance.changes)


class EpisodeChecker:
    """Checks any episode of a dataset."""

    def __init__(
        self,
        path: DataPath,
        config: ValidateConfig,
        resimulate: Resimulate,
        work: KeptWork,
        calibration: Calibration | None,
    ) -> None:
        self._calibration = calibration
        self._dataset, self._config, self._work = open_damaged(path), config, work
        self._stated = stated_statistics(self._dataset)[0]
        self._resimulate = resimulate(self._dataset, config.tolerance)
        self._checksums = Checksums(self._dataset)
        self._has_splits = len(set(self._dataset.splits or ())) > 1

    def __call__(self, index: int) -> Outcome:
        """Check one episode. One that cannot be read is a finding too."""
        outcome = Outcome()
        try:
            episode = self._dataset.lazy_episode(index, cameras=())
            if self._work.span is None:
                self._check_numbers(episode, index, outcome)
            self._unless_kept(self._check_simulation, episode, index, outcome)
            if self._work.span is None:
                self._check_files(episode, index, outcome)
            if self._dataset.cameras:
                self._unless_kept(self._check_frames, episode, index, outcome)
            outcome.note("structure")
        except DataError as error:
            outcome.note("structure", [Finding("structure", "error", str(error), index)])
        return outcome

    def _unless_kept(self, check: _Check, episode: Episode, index: int, outcome: Outcome) -> None:
        """Run a costly check, or take over what it has found in an episode just like this."""
        key, own = self._key_of(check, episode, index), Outcome()
        try:
            if found := self._work.find(key, [Finding]):
                own.findings = [replace(finding, episode=index) for finding in found.value[0]]
                own.ran = found.value[1]
            else:
                check(episode, index, own)
        finally:
            outcome.findings += own.findings
            outcome.ran |= own.ran
            outcome.unproven = outcome.unproven or own.unproven
        # A failed simulation may name the episode's place, or lack something that is mended soon.
        is_proven = own.ran and not own.findings
        if key and (is_proven or check == self._check_frames):
            outcome.costly[key] = own.findings, own.ran

    def _key_of(self, check: _Check, episode: Episode, index: int) -> str:
        if not self._work:
            return ""
        try:
            checksum, dataset = self._checksums[index], self._dataset
        except DataError:  # which the check itself is about to describe
            return ""
        kind = dataset.is_collected, getattr(dataset, "observed_cameras", ()), dataset.cameras
        is_known = TASKS.find(episode.task) is not None
        more = self._resimulate.conditions(episode) if check == self._check_simulation else None
        return self._work.key(
            check.__name__, checksum.numbers, checksum.pictures, kind, is_known, more
        )

    def _check_numbers(self, episode: Episode, index: int, outcome: Outcome) -> None:
        outcome.note("finite", values.check_finite(episode, index))
        if bounds := self._bounds(episode):
            outcome.note("action_range", values.check_action_range(episode, index, *bounds))
        if episode.flags is not None:
            outcome.note("flags", conventions.check_flags(episode.flags, index))
        if episode.observations or episode.action.size:
            outcome.note("duplicates")
            outcome.fingerprint = values.fingerprint(episode.action, *episode.observations.values())
        if episode.action.size and self._has_splits:
            outcome.note("split_leak")
            outcome.action_fingerprint = values.fingerprint(episode.action)
        if replays.MISMATCH in episode.metadata:
            outcome.note(replays.CHECK, replays.check_actions_fit(episode, index))
        is_collected = self._dataset.is_collected
        outcome.profiled = profile_of(episode, self._calibration, is_collected=is_collected)
        moving = moving_parts(episode)
        task = TASKS.find(episode.task)
        for name, feature in observation_features(episode).items():
            present, previous = feature.history_dimensions
            if present:
                state = episode.observations[name]
                moving = [state[:, present]]
                if task and _has_original_rate(episode, task.fps):
                    found = conventions.check_state_history(state, present, previous, name, index)
                    outcome.note("state_history", found)
        if moving:
            outcome.note("idle_steps")
            if episode.success is not False:
                outcome.steps = episode.rows - 1
                outcome.idle_steps = int(idle_steps(moving).sum())

    def _check_simulation(self, episode: Episode, index: int, outcome: Outcome) -> None:
        try:
            outcome.note("resimulation", self._resimulate(episode, index))
        except CannotCheckError as error:
            outcome.unproven = str(error)

    def _check_files(self, episode: Episode, index: int, outcome: Outcome) -> None:
        """Check what the files state twice, such as timestamps and statistics, for agreement."""
        times = {**episode.observations, **episode.extras}.get("timestamp")
        if times is not None and times.dtype != object and len(times) == times.size:
            is_seconds = getattr(episode.features.get("timestamp"), "unit", None) == "s"
            rate = episode.fps if is_seconds else None
            found = (
                conventions.check_timestamps(times.ravel(), rate, index) if len(times) > 1 else ()
            )
            outcome.note("timestamps", found)
        if isinstance(dataset := self._dataset, ColumnDataset):
            outcome.findings += dataset.faults(index, episode)
            outcome.ran.update(dataset.checks)
            outcome.moments = moments_of(episode, self._stated)
            if own := dataset.stated_statistics(index):
                outcome.note("statistics", check_statistics(own, moments_of(episode, own), index))

    def _bounds(self, episode: Episode) -> tuple[Array, Array] | None:
        """Take `action_limit`, or else the bounds of the dataset's schema or of its task."""
        shape = episode.action.shape[1:]
        if limit := self._config.action_limit:
            return np.full(shape, -limit, np.float32), np.full(shape, limit, np.float32)
        # An export's notes state them, unless a transform has changed the actions.
        task = None if getattr(self._dataset, "has_notes", False) else TASKS.find(episode.task)
        for source in (self._dataset, task):
            action = source.features.get("action") if source else None
            if (
                action
                and action.low
                and action.high
                and {(len(action.low),), (len(action.high),)} == {shape}
            ):
                return np.array(action.low), np.array(action.high)
        return None

    def _scan(self, index: int, camera: str, *, is_tolerant: bool) -> FrameScan | None:
        """Read a camera's frames, and describe them unless they may well be blank or still."""
        dataset, changed = self._dataset, None
        if isinstance(dataset, Store) and dataset.encoding(camera) == VIDEO_ENCODING:
            blank, changed = dataset.prove_video(index, camera)
            side = min(dataset.features[camera].shape[:2])
            if side >= frames.MIN_SIDE and not is_tolerant:
                return FrameScan(len(dataset.stored(camera, index)), side, blank, changed)
        pictures = dataset.lazy_episode(index, [camera]).frames[camera]
        # Re-simulation checks what a task itself observes.
        is_observed = camera in getattr(dataset, "observed_cameras", ())
        if is_observed or min(pictures.shape[1:3]) < frames.MIN_SIDE:
            for _ in pieces(pictures):  # they must still be readable
                pass
            return None
        scan = scan_frames(pictures, tolerant=is_tolerant)
        return replace(scan, changed=changed) if changed else scan

    def _check_frames(self, episode: Episode, index: int, outcome: Outcome) -> None:
        dataset, hand = self._dataset, positions_of(episode).get("hand")
        for camera in dataset.cameras:
            is_tolerant = not (hand is not None and dataset.is_collected)
            if (scan := self._scan(index, camera, is_tolerant=is_tolerant)) is None:
                continue
            may_be_absent = not TASKS.find(episode.task) and camera != dataset.cameras[0]
            blank = frames.check_blank(scan, camera, index, may_be_absent=may_be_absent)
            outcome.note("blank_frames", blank)
            if hand is not None:
                outcome.note("frozen_frames", frames.check_frozen(scan, hand, camera, index))
                continue
            if np.any(episode.action):
                outcome.note("frozen_frames", frames.check_still(scan, camera, index))
            moving = moving_parts(episode)
            if not moving and episode.action.size:
                moving = [episode.action]
            if moving:
                outcome.note("frozen_frames", frames.check_repeats(scan, moving, camera, index))
