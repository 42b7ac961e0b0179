"""An episode's numbers over its steps, for the player's charts."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Array, Episode
from rollbook.data.quality.calibration import calibrate, dimension_names
from rollbook.data.quality.channels import ACTION
from rollbook.reports.findings import Findings

MOST_COLUMNS = 128  # of a field. Those with faults are offered as well
_EPISODES_FOR_PAIRING = 12


class Partner(NamedTuple):
    """The observed dimension that one of the action's drives, and is drawn with."""

    field: str
    dimension: int
    is_change: bool  # the action asks for a change of it, and not for a value


def partners_in(dataset: Dataset) -> dict[int, Partner]:
    """Find the partner of each dimension of the action: by its name, or else by the motion."""
    if (calibration := calibrate(dataset, _EPISODES_FOR_PAIRING)) is None:
        return {}
    channels, pairs = calibration.channels, {pair.action: pair for pair in calibration.pairs}
    observed, partners = [each for each in channels if each.field != ACTION], {}
    for number, action in enumerate(channels[len(observed) :], start=len(observed)):
        pair = pairs.get(number)
        alike = [each for each in observed if action.name and each.name == action.name]
        if pair and action.name:  # `y` goes with `hand_y`, though a held object moves alike
            alike += [each for each in observed if each.name.endswith(f"_{action.name}")]
            alike += [each for each in observed if each.name.startswith(action.name)]
        if pair:
            alike.append(channels[pair.observed])
        if alike:
            is_change = bool(pair and not (pair.is_place or calibration.switch_range[number]))
            partners[action.dimension] = Partner(*alike[0][:2], is_change)
    return partners


def dimension_id(finding: Mapping[str, Any]) -> str:
    """Name the dimension that a finding is in, as the charts know it, or give an empty text."""
    is_known = finding["field"] and finding.get("dimension") is not None
    return f"{finding['field']}[{finding['dimension']}]" if is_known else ""


def traces_of(
    episode: Episode, findings: Findings, partners: Mapping[int, Partner], *, has_all_fields: bool
) -> dict[str, Any]:
    """Give the dimensions that can be charted, and how many of each field are `left_out`.

    Unless `has_all_fields`, those are the action, its partners, the reward, and the faulty ones.
    """
    dimensions, left_out = list[dict[str, Any]](), {}
    for field, rows in {**episode.per_action, **episode.observations, **episode.extras}.items():
        kind = getattr(episode.features.get(field), "kind", "vector")
        if not rows.size or rows.dtype.kind not in "biuf" or kind != "vector":
            continue
        faulty = {each.get("dimension") for each in findings if each["field"] == field}
        wanted = {each.dimension for each in partners.values() if each.field == field}
        wanted |= {number for number in faulty if number is not None}
        is_whole = has_all_fields or field in (ACTION, "reward") or None in faulty
        if is_whole or wanted:
            columns = np.asarray(rows).reshape(len(rows), -1).T
            if is_whole:
                wanted.update(range(min(len(columns), MOST_COLUMNS)))
                wanted.update(
                    np.flatnonzero(~np.isfinite(columns).all(axis=1))[:MOST_COLUMNS].tolist()
                )
                left_out[field] = len(columns) - len(wanted)
            dimensions += _dimensions(episode, field, columns, wanted, partners)
    return {"dimensions": dimensions, "leftOut": {k: n for k, n in left_out.items() if n > 0}}


def _dimensions(
    episode: Episode,
    field: str,
    columns: Array,
    wanted: Collection[int],
    partners: Mapping[int, Partner],
) -> Iterator[dict[str, Any]]:
    names = dimension_names(episode, field) or ()
    for number in sorted(n for n in wanted if n < len(columns)):
        trace: dict[str, Any] = {"id": f"{field}[{number}]", "field": field}
        trace["name"] = names[number] if len(names) == len(columns) else ""
        if field == ACTION and (partner := partners.get(number)):
            trace |= {
                "partner": f"{partner.field}[{partner.dimension}]",
                "isChange": partner.is_change,
            }
        yield trace | {"values": _as_text(columns[number].astype(float))}


def _as_text(values: Array) -> str:
    """Write five digits of each value, or more where those would hide changes, as of a clock."""
    finite = values[np.isfinite(values)] / 2  # in halves, whose difference cannot overflow
    is_fine = finite.size and 0 < np.ptp(finite) < 0.01 * np.abs(finite).max()
    digits = (15 if np.abs(finite).max() > 1e4 else 7) if is_fine else 5
    return " ".join(f"{value:.{digits}g}" for value in values.tolist())
