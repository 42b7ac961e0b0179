"""Gather the profiles of a dataset's episodes, and judge each against its peers."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.data.findings import Finding
from rollbook.data.quality import conduct, sensors
from rollbook.data.quality.calibration import Calibration
from rollbook.data.quality.copies import check_copies, copy_limits
from rollbook.data.quality.following import best_lags
from rollbook.data.quality.measures import MEASURES, Measures, rounded_rows
from rollbook.data.quality.neighbours import nearest_neighbours
from rollbook.data.quality.peers import Kind, Peers, group_by_kind
from rollbook.data.quality.profile import Profiled, profile_type

_AMONG_PEERS = (
    sensors.check_spikes,
    conduct.check_aborted,
    sensors.check_dead_channels,
    conduct.check_lag,
    conduct.check_pauses,
    conduct.check_jerk,
)


class Judgement(NamedTuple):
    """What the checks of quality have found in a dataset."""

    findings: list[Finding]
    ran: set[str]  # the checks that could judge every episode
    measures: list[Measures]  # by episode


class Survey:
    """Takes each episode's profile in turn, and then judges them all."""

    def __init__(self, calibration: Calibration | None) -> None:
        self._calibration, self._count = calibration, 0
        self._profiles, self._indices, self._kinds = bytearray(), list[int](), list[Kind]()
        self._known: dict[Kind, Kind] = {}  # so that episodes of a kind share its text

    def add(self, profiled: Profiled | None) -> None:
        """Take the next episode's profile, or None if it has none."""
        if profiled:
            self._profiles += profiled.profile
            self._indices.append(self._count)
            self._kinds.append(self._known.setdefault(profiled.kind, profiled.kind))
        self._count += 1

    def judge(self, splits: Sequence[str] | None, repeats: Collection[int | None]) -> Judgement:
        """Run the checks. `repeats` are the episodes that are already known as exact copies."""
        columns = {name: np.full(self._count, np.nan) for name in MEASURES}
        if not (self._calibration and self._indices):
            return Judgement([], set(), list(rounded_rows(columns)))
        profiles = np.frombuffer(self._profiles, profile_type(len(self._calibration.channels)))
        everyone = Peers(profiles, np.array(self._indices), self._calibration)
        groups, findings = group_by_kind(self._kinds), []
        for rows in groups:
            peers = everyone if len(groups) == 1 else _some(everyone, rows)
            findings += [finding for check in _AMONG_PEERS for finding in check(peers)]
        for name in ("path_length", "smoothness", "idle_share"):
            columns[name][everyone.indices] = profiles[name]
        columns["lag"][everyone.indices] = best_lags(profiles["fit_by_lag"])
        if len(everyone) > 1:
            nearest, distances = nearest_neighbours(profiles["sketch"].reshape(len(profiles), -1))
            columns["nearest_episode"][everyone.indices] = everyone.indices[nearest[:, 0]]
            columns["nearest_distance"][everyone.indices] = distances[:, 0]
            limits = np.empty(len(everyone))
            for rows in groups:
                limits[rows] = copy_limits(distances[rows])
            copies = check_copies(everyone, nearest, distances, limits, splits)
            findings += [finding for finding in copies if finding.episode not in repeats]
        findings.sort(key=lambda finding: finding.episode or 0)
        ran = _applicable(everyone, splits) if len(everyone) == self._count else set()
        return Judgement(findings, ran, list(rounded_rows(columns)))


def _some(episodes: Peers, rows: Array) -> Peers:
    return Peers(episodes.profiles[rows], episodes.indices[rows], episodes.calibration)


def _applicable(episodes: Peers, splits: Sequence[str] | None) -> set[str]:
    has_others = len(episodes) > 1
    applies = {
        "spike": True,
        "pause": bool(episodes.calibration.speed),
        "action_lag": has_others and bool(episodes.calibration.pairs),
        "near_split_leak": len(set(splits or ())) > 1,
    }
    applies |= dict.fromkeys(
        ("near_duplicate", "aborted", "dead_channel", "jerky_motion"), has_others
    )
    return {check for check, does in applies.items() if does}
