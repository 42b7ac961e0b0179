"""A dataset as named columns, each with a role such as camera, action or label."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.feature import PER_ACTION, Feature
from rollbook.core.names import free_name, plain_name
from rollbook.data.fields import Fields
from rollbook.data.tidying import as_array

StepRole = Literal[
    "observation", "camera", "extra", "action", "expert_action", "reward", "instruction"
]
# A `packed` column is JSON text, for the values that not all episodes have, or not in one shape.
EpisodeRole = Literal["label", "metadata", "packed"]
LABELS = ("success", "seed", "truncated", "task", "instruction", "split")  # an `Episode`'s own


class Column(NamedTuple):
    """One array or attribute of a file."""

    key: str  # in the file
    name: str  # in an `Episode`
    role: StepRole | EpisodeRole
    feature: Feature  # as it is stored
    is_per_action: bool = False  # it has no row for a final observation
    is_encoded: bool = False  # as pictures or a video

    def of(self, episode: Episode) -> Array:
        """Take this column's rows from an episode, or its one value for the whole episode."""
        if self.role == "instruction":
            return episode.step_instructions
        if self.role == "packed":
            return as_array(pack(episode, self.feature.names or ()))
        if self.role in ("label", "metadata"):
            is_label = self.role == "label"
            return as_array(
                getattr(episode, self.name) if is_label else episode.metadata[self.name]
            )
        places = {"observation": episode.observations, "camera": episode.frames}
        rows = (places | {"extra": episode.extras}).get(self.role, episode.per_action)[self.name]
        return rows.astype(self.feature.dtype, copy=False) if rows.dtype != object else rows


def plain(value: Any) -> Any:
    """Convert a numpy scalar, bytes or texts to Python's types. Arrays of numbers stay."""
    if not isinstance(value, np.ndarray | np.generic | bytes):
        return value
    array = as_array(value)
    return array if array.ndim and array.dtype != object else array.tolist()


def pack(episode: Episode, names: Sequence[str]) -> str:
    """Write those of `names` that an episode has as JSON. A label's name starts with a dot."""
    values = {f".{name}": getattr(episode, name) for name in LABELS} | dict(episode.metadata)
    return to_json({name: values[name] for name in names if values.get(name) is not None})


def to_json(values: object) -> str:
    """Write values that may hold arrays, which keep their types."""

    def encode(value: Any) -> Any:
        if isinstance(value := plain(value), np.ndarray):
            return {"array": value.tolist(), "dtype": value.dtype.name}
        return value if isinstance(value, str | int | float | list) else str(value)

    return json.dumps(values, default=encode, sort_keys=True)


def from_json(text: str) -> Any:
    """Undo `to_json`."""

    def read(found: dict[str, Any]) -> Any:
        is_array = found.keys() == {"array", "dtype"} and np.dtype(found["dtype"]).kind in "biuf"
        return np.array(found["array"], found["dtype"]) if is_array else found

    return json.loads(text, object_hook=read)


def by_convention(settled: list[Column], others: list[Column]) -> list[Column]:
    """Find the action and the reward among `others` by their usual names.

    A field that the file keeps among its observations is neither, whatever its name: Isaac Lab's
    `obs/actions` is the action of the step before.
    """
    free = {column.name: column for column in others if _may_be_action_or_reward(column)}
    columns = [*settled, *others]
    taken = {column.role for column in columns}
    usual: dict[StepRole, tuple[str, ...]] = {
        "action": ("action", "actions"),
        "expert_action": ("expert_action",),
        "reward": ("reward", "next.reward", "rewards"),
    }
    for role, names in usual.items():
        found = [free[name] for name in names if name in free][:1]
        if role == "action" and not found:
            for stem in ("action", "actions", "action_dict"):
                found = found or [
                    c for n, c in free.items() if n.startswith((f"{stem}.", f"{stem}/"))
                ]
        if found and role not in taken:
            # Parts stay beside the whole, in their own shapes and under their own names.
            parts = [] if found[0].name in names else found
            columns = [column for column in columns if column not in found]
            columns += [part._replace(role="extra", is_per_action=True) for part in parts]
            columns += [part._replace(role=role, is_per_action=True) for part in found]
    return columns


def with_user_roles(columns: list[Column], fields: Fields) -> list[Column]:
    """Give the columns that a user has named in `fields` their roles."""
    by_role: dict[StepRole, Sequence[str]] = {
        "action": fields.action,
        "reward": [fields.reward] if fields.reward else [],
        "instruction": [fields.instruction] if fields.instruction else [],
        "camera": fields.cameras,
        "observation": fields.observations,
    }
    for role, names in by_role.items():
        chosen = [_with_role(_find(columns, name, role), role) for name in dict.fromkeys(names)]
        keys = {column.key for column in chosen}
        if role in ("camera", "observation"):
            columns = [*chosen, *(column for column in columns if column.key not in keys)]
        elif chosen:
            others = [column for column in columns if column.role != role]
            known = keys | {column.key for column in others}
            displaced = [
                column._replace(role="extra") for column in columns if column.key not in known
            ]
            columns = [*chosen, *others, *displaced]
    return columns


def with_unique_names(columns: list[Column]) -> list[Column]:
    """Rename each column whose name an earlier one has."""
    taken, renamed = set(PER_ACTION), []
    for column in columns:
        name = column.name
        if column.role in ("observation", "camera", "extra"):
            name = free_name(column.key if name in taken else name, taken)
            taken.add(name)
        renamed.append(column._replace(name=name))
    return renamed


def joined(parts: Sequence[Column]) -> Feature:
    """Describe the action that several parts make."""
    names: list[str] = []
    for part in parts:
        own, size = part.feature.names or (), int(np.prod(part.feature.shape))
        names += [f"{part.name}[{label}]" for label in (own if len(own) == size else range(size))]
    dtype = np.result_type(*(part.feature.dtype for part in parts))
    whole = Feature("vector", dtype, (len(names),), names=tuple(names))
    meaning = tuple(meaning for part in parts for meaning in part.feature.meaning or ())
    whole = replace(whole, meaning=meaning) if len(meaning) == len(names) else whole
    low = tuple(bound for part in parts for bound in part.feature.low or ())
    high = tuple(bound for part in parts for bound in part.feature.high or ())
    return replace(whole, low=low, high=high) if len(low) == len(high) == len(names) else whole


def _may_be_action_or_reward(column: Column) -> bool:
    # A zarr buffer has no group of observations, so all its arrays start out as such.
    is_ungrouped = column.role == "observation" and column.key == column.name
    is_numbers = column.feature.kind != "text" and not column.is_encoded
    return is_numbers and (column.role == "extra" or is_ungrouped)


def _find(columns: list[Column], name: str, role: str) -> Column:
    for column in columns:
        if name == column.key:
            return column
    # Of two fields with one name, the observation is known by its key.
    for column in sorted(columns, key=lambda column: column.role == "observation"):
        if name == column.name:
            return column
    for column in columns:
        if name == plain_name(column.name) or column.key.endswith(f"/{name}"):
            return column
    raise UsageError(f"fields, {role}: {unknown_name('field', name, (c.name for c in columns))}")


def _with_role(column: Column, role: StepRole) -> Column:
    feature = column.feature
    is_text = feature.kind == "text"
    fits = {
        "camera": column.is_encoded or is_text or len(feature.shape) in (2, 3),
        "instruction": (is_text and not feature.shape) or feature.dtype.kind in "iu",
    }.get(role, not is_text and not column.is_encoded)
    if not fits:
        found = "holds pictures" if column.is_encoded else f"is {feature}"
        raise UsageError(f"fields: {column.name} {found}, and cannot be the {role}")
    if role == "observation" and feature.kind == "image":
        feature = replace(feature, kind="vector")
    return column._replace(
        role=role,
        feature=feature,
        is_per_action=role in ("action", "reward"),
        is_encoded=column.is_encoded or (role == "camera" and is_text),
    )
