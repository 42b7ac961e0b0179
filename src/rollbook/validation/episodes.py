"""Run on one episode each check that can apply to it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.datasets.opening import open_dataset
from rollbook.envs.metaworld.catalogue import HAND, MT50, PRESENT, has_state
from rollbook.validation import conventions, frames, values
from rollbook.validation.config import ValidateConfig
from rollbook.validation.findings import Finding


@dataclass
class Outcome:
    """What was learnt of one episode."""

    findings: list[Finding] = field(default_factory=list)
    ran: set[str] = field(default_factory=set)
    fingerprint: bytes | None = None
    action_fingerprint: bytes | None = None
    # Not of failures: a kept failure mostly stands still until the step limit.
    steps: int = 0
    idle_steps: int = 0

    def note(self, check: str, findings: Iterable[Finding] = ()) -> None:
        """Record that a check ran, and what it found."""
        self.findings += findings
        self.ran.add(check)


class EpisodeChecker:
    """Checks any episode of a dataset."""

    def __init__(self, path: Path, config: ValidateConfig) -> None:
        self._dataset, self._config = open_dataset(path), config
        self._simulator = None
        self._game = getattr(self._dataset, "game", None)
        if self._dataset.format == "store" and not self._game:
            from rollbook.envs.metaworld.simulator import Simulator

            self._simulator = Simulator(self._dataset.task)

    def __call__(self, index: int) -> Outcome:
        """Check one episode. One that cannot be read is a finding too."""
        outcome = Outcome()
        try:
            episode = self._dataset.episode(index, cameras=())
            self._check_numbers(episode, index, outcome)
            self._check_frames(episode, index, outcome)
            outcome.note("structure")
        except DataError as error:
            outcome.note("structure", [Finding("structure", "error", str(error), index)])
        return outcome

    def _check_numbers(self, episode: Episode, index: int, outcome: Outcome) -> None:
        outcome.note("finite", values.check_finite(episode, index))
        limit = self._config.action_limit or (1.0 if episode.task in MT50 else None)
        if limit is not None:
            outcome.note("action_range", values.check_action_range(episode, index, limit))
        if episode.flags is not None:
            outcome.note("flags", conventions.check_flags(episode.flags, index))
        if episode.observations or episode.action.size:
            outcome.note("duplicates")
            outcome.fingerprint = values.fingerprint(episode.action, *episode.observations.values())
        if episode.action.size and len(set(self._dataset.splits or ())) > 1:
            outcome.note("split_leak")
            outcome.action_fingerprint = values.fingerprint(episode.action)
        moving = list(episode.observations.values())
        if has_state(episode):
            state = episode.observations["state"]
            outcome.note("state_history", conventions.check_state_history(state, index))
            moving = [state[:, PRESENT]]
        if moving:
            outcome.note("idle_steps")
            if episode.success is not False:
                outcome.steps, outcome.idle_steps = (
                    episode.rows - 1,
                    values.count_idle_steps(moving),
                )
        if self._simulator is not None:
            from rollbook.validation.resimulation import check_resimulation

            found = check_resimulation(episode, index, self._simulator, self._config.tolerance)
            outcome.note("resimulation", found)

    def _check_frames(self, episode: Episode, index: int, outcome: Outcome) -> None:
        for camera in self._dataset.cameras:
            pictures = self._dataset.frames(index, camera)
            if self._game:  # which may well show a blank or a still screen
                from rollbook.validation.games import check_game

                outcome.note("resimulation", check_game(episode, pictures, index, self._game))
                continue
            if min(pictures.shape[1:3]) < frames.MIN_SIDE:
                continue
            may_be_absent = episode.task not in MT50 and camera != self._dataset.cameras[0]
            blank = frames.check_blank(pictures, camera, index, may_be_absent=may_be_absent)
            outcome.note("blank_frames", blank)
            if has_state(episode):
                hand = episode.observations["state"][:, HAND]
                outcome.note("frozen_frames", frames.check_frozen(pictures, hand, camera, index))
            elif np.any(episode.action):
                outcome.note("frozen_frames", frames.check_still(pictures, camera, index))
