"""Unfold an agent's `sweep` into one agent for each combination of values."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from rollbook.agents.cards import DEFAULT_KIND
from rollbook.agents.contract import Agent
from rollbook.agents.entries import AnyEntry
from rollbook.agents.finetuning import split_base
from rollbook.agents.steps import selects
from rollbook.core.digests import digest_of
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.places import outside_input
from rollbook.core.registry import AGENTS
from rollbook.project.folders import DATA

MAX_POINTS = 1000
POINT_NAME = r"\.[A-Za-z0-9_.+-]+"  # follows the agent's own in a folder's
_LONGEST_NAME = 100
_MODELS = DATA / "models"
# Points that differ only in these share their models.
_AFTER_TRAINING = (
    "evaluate",
    "more_evaluations",
    "note",
    "record",
    "serve",
    "map",
    "dagger.rounds",
)


class Point(NamedTuple):
    """An agent with one value for each swept key. Without a sweep, it has none."""

    agent: str
    values: dict[str, Any]
    params: AnyEntry
    kind: Agent

    @property
    def label(self) -> str:
        """The point's swept values, in words."""
        return ", ".join(f"{key}={_shown(value)}" for key, value in self.values.items())

    @property
    def title(self) -> str:
        """The agent's name, and those."""
        return f"{self.agent} {self.label}".strip()

    @property
    def name(self) -> str:
        """The name of the point's folders. It does not depend on the sweep's other points."""
        return self._name(self.values)

    @property
    def model_name(self) -> str:
        """The name of its models' folder, which points that only test differently share."""
        later = tuple(f"{key}." for key in _AFTER_TRAINING)
        used = self.params.played_as if selects(self.params) else ()
        in_training = tuple(f"evaluate.{key}." for key in used)
        return self._name(
            {
                key: value
                for key, value in self.values.items()
                if f"{key}.".startswith(in_training) or not f"{key}.".startswith(later)
            }
        )

    def _name(self, values: Mapping[str, Any]) -> str:
        text = "+".join(f"{key}-{_shown(value)}" for key, value in sorted(values.items()))
        plain = re.sub(r"[^A-Za-z0-9_.+-]+", "_", text)[:_LONGEST_NAME]
        is_clear = all(
            not isinstance(v, str) or re.fullmatch(r"[a-z][a-z0-9_.-]*", v) for v in values.values()
        )
        mark = "" if is_clear and plain == text else f"-{digest_of(values)[:8]}"
        return f"{self.agent}.{plain}{mark}" if values else self.agent


class NamedBase(NamedTuple):
    """The agent of the same project that another starts from."""

    point: Point
    seed: int | None = None  # None: that of the agent which starts from it
    step: str = ""


def base_named(point: Point, agents: Mapping[str, Sequence[Point]]) -> NamedBase | None:
    """Find the agent that a point's `init` names, also by its model's folder. None: another folder.

    Of a sweep, that is the point with the same swept values.
    """
    if (name := point.params.init) is None:
        return None
    folder, step = split_base(Path(os.path.relpath(name)))
    seed = re.fullmatch(r"seed-(\d+)", folder.name) if folder.parent.parent == _MODELS else None
    for each in (each for points in agents.values() for each in points):
        if seed and folder.parent.name in (each.name, each.model_name):
            return NamedBase(each, int(seed[1]), step)
        if name == each.name:
            return NamedBase(each)
    if name not in agents:
        if not outside_input(Path(name)).exists() and "/" not in name:
            raise UsageError(f"{unknown_name('agent or folder', name, agents)}")
        return None
    alike = {
        each.model_name: each
        for each in agents[name]
        if all(point.values.get(key, value) == value for key, value in each.values.items())
    }
    if len(alike) != 1:
        names = ", ".join(each.name for each in agents[name][:3])
        raise UsageError(f"{name} has a sweep; name one of its points, such as {names}")
    return NamedBase(alike.popitem()[1])


def points_of(name: str, entry: Mapping[str, Any]) -> list[Point]:
    """Check an entry under `agents:`, once for each point."""
    where, sweep = f"agents.{name}", entry.get("sweep") or {}
    lists = dict(_flat(sweep, f"{where}.sweep"))
    if (count := math.prod(map(len, lists.values()))) > MAX_POINTS:
        raise UsageError(f"{where}.sweep has {count} points; the limit is {MAX_POINTS}")
    points = []
    for combination in product(*lists.values()):
        values = dict(zip(lists, combination, strict=True))
        changed: Any = {key: value for key, value in entry.items() if key != "sweep"}
        for key, value in values.items():
            changed = _with(changed, key.split("."), value, f"{where}.sweep: {key}")
        at = f"{where} at {shorten(values, 200)}" if values else where
        kind = str(changed.get("kind") or DEFAULT_KIND)
        if (agent := AGENTS.find(kind)) is None:
            raise UsageError(f"{at}: {unknown_name('kind', kind, AGENTS.all())}")
        points.append(Point(name, values, agent.entry.parse(changed, at), agent))
    if len({each.name for each in points}) < count:
        raise UsageError(f"{where}.sweep lists a value twice")
    return points


def _flat(sweep: Any, where: str, prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Yield each dotted key with its values. Keys may also be nested."""
    if not isinstance(sweep, Mapping):
        raise UsageError(
            f"{where}: expected such as `{prefix[:-1] or 'steps'}: [1, 2]`, found {shorten(sweep)}"
        )
    for key, values in sweep.items():
        if isinstance(values, list) and values:
            yield f"{prefix}{key}", values
        else:
            yield from _flat(values or None, where, f"{prefix}{key}.")


def _with(section: Any, keys: list[str], value: Any, where: str) -> Any:
    if not keys:
        return value
    if not isinstance(section := {} if section is None else section, Mapping):
        raise UsageError(f"{where} leads into {shorten(section)}, which has no keys")
    return {**section, keys[0]: _with(section.get(keys[0]), keys[1:], value, where)}


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
