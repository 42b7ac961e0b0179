"""Read an agent's evaluations, and compare them with another's on the same starts."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.artifacts.manifest import MAX_BYTES, check_format_version, manifests_in, read_manifest
from rollbook.core.documents import read_json
from rollbook.core.episode import Array
from rollbook.core.errors import DataError, UsageError
from rollbook.core.registry import TASKS
from rollbook.sim.evaluation.intervals import across_seeds, metric_of, paired_difference
from rollbook.sim.evaluation.simulators import difference_of

FORMAT_VERSION = 1
TESTED_FILE = "tested.json"


class Outcomes(NamedTuple):
    """One agent's results on one set of starts."""

    name: str
    scores: dict[str, Any]  # over all its training seeds
    values: Array  # (training seeds, starts)
    rows: list[dict[str, str]]  # of the first seed's episodes
    pictures: dict[str, dict[str, Any]]  # by task: how they were drawn, if it was shown any
    simulators: Mapping[str, Mapping[str, Any]] = {}  # by task, as far as that is recorded

    @property
    def metric(self) -> str:
        """What `values` measure: `success`, `return` or `error`."""
        return metric_of(self.scores)


def read_outcomes(name: str, folders: Sequence[Path]) -> Outcomes:
    """Read the evaluation of each training seed."""
    first, *others = runs = [_read(folder) for folder in folders]
    for other in others:
        check_pair(first, other)
    values = np.concatenate([run.values for run in runs])
    return first._replace(
        name=name, scores=across_seeds([run.scores for run in runs]), values=values
    )


def difference(first: Outcomes, second: Outcomes) -> dict[str, Any]:
    """Give `first` minus `second`: over all starts, and under `tasks` and `tiers`."""
    check_pair(first, second)
    tasks = np.array([row["task"] for row in first.rows])
    tiers = np.array([getattr(TASKS.find(task), "tier", None) or "" for task in tasks.tolist()])

    def among(chosen: Any) -> dict[str, Any]:
        ours, theirs = first.values[:, chosen], second.values[:, chosen]
        return paired_difference(ours, theirs, tasks[chosen], is_binary=first.metric == "success")

    return among(slice(None)) | {
        level: {name: among(names == name) for name in first.scores.get(level, ()) if name in names}
        for level, names in {"tasks": tasks, "tiers": tiers}.items()
    }


def check_pair(first: Outcomes, second: Outcomes) -> None:
    """Refuse two evaluations that did not face the same simulators, starts and pictures."""
    if fault := next(_faults(first, second), None):
        raise DataError(f"{first.name} and {second.name} cannot be paired: {fault}")


def _faults(first: Outcomes, second: Outcomes) -> Iterator[str]:
    if first.metric != second.metric:
        yield f"one measures {first.metric} and the other {second.metric}"
    if odd := {row["task"] for row in first.rows} ^ {row["task"] for row in second.rows}:
        yield f"their starts differ, since only one was scored on {min(odd)}"
    for task in sorted(first.simulators.keys() & second.simulators.keys()):
        if what := difference_of(first.simulators[task], second.simulators[task]):
            yield f"they ran in different simulators of {task} ({what}); evaluate both again"
    if len(first.rows) != len(second.rows):
        yield f"their starts differ: one has {len(first.rows)} and the other {len(second.rows)}"
    for ours, theirs in zip(first.rows, second.rows, strict=False):
        if any(
            ours.get(k) and theirs.get(k) and ours[k] != theirs[k]
            for k in ("task", "seed", "start")
        ):
            yield (
                f"their starts differ, first in episode {ours['episode']} of {ours['task']}; "
                "score both with the same seed and simulator"
            )
    for task in sorted(first.pictures.keys() & second.pictures.keys()):
        one, other = first.pictures[task], second.pictures[task]
        for key in sorted(key for key in one.keys() & other.keys() if one[key] != other[key]):
            yield f"their pictures of {task} differ in {key}: {one[key]} and {other[key]}"


def _read(folder: Path) -> Outcomes:
    if not (folder / "scores.json").is_file():
        fault = "is no evaluation: it has no scores.json" if folder.exists() else "does not exist"
        raise UsageError(f"{folder} {fault}")
    if not (folder / "episodes.csv").is_file():
        raise UsageError(f"{folder} has no episodes.csv, and so no starts to pair")
    if manifests_in(folder) and (faults := read_manifest(folder).faults(folder)):
        raise DataError(f"{folder} was changed after it was written: {faults[0]}")
    scores = read_json(folder / "scores.json", DataError, MAX_BYTES)
    check_format_version(scores, FORMAT_VERSION, folder / "scores.json")
    try:
        with (folder / "episodes.csv").open(encoding="utf-8", newline="") as file:
            rows = sorted(csv.DictReader(file), key=lambda row: row["task"])
        cells = [row[metric_of(scores)] for row in rows]
        values = np.array([[{"True": 1, "False": 0}.get(cell, cell) for cell in cells]], float)
        faced = _pictures(folder, rows), _simulators(folder, rows)
        return Outcomes(str(folder), across_seeds([scores]), values, rows, *faced)
    except (LookupError, TypeError, ValueError, StopIteration, csv.Error) as error:
        raise DataError(f"{folder} is a damaged evaluation: {error!r}") from None


def _simulators(folder: Path, rows: Sequence[dict[str, str]]) -> dict[str, dict[str, Any]]:
    file = folder / TESTED_FILE
    if file.exists() and "simulators" in (tested := read_json(file, DataError, MAX_BYTES)):
        return dict(tested["simulators"])
    # Of a game, and of an evaluation by an earlier release, only the packages are known.
    packages = read_manifest(folder).simulators if manifests_in(folder) else {}
    return {row["task"]: {"packages": packages} for row in rows}


def _pictures(folder: Path, rows: Sequence[dict[str, str]]) -> dict[str, dict[str, Any]]:
    if (folder / TESTED_FILE).exists():
        return dict(read_json(folder / TESTED_FILE, DataError, MAX_BYTES)["pictures"])
    if not manifests_in(folder) or "success" not in rows[0]:
        return {}
    # Without that file, a policy saw the pictures that its training data had.
    manifest = read_manifest(folder)
    backend = manifest.params["config"].get("backend")
    views = (
        origin.params["config"]
        for origin in manifest.lineage.values()
        if origin.role == "rendering"
    )
    view = next((config | {"backend": backend or config["backend"]} for config in views), None)
    return {row["task"]: {k: v for k, v in view.items() if k != "layout"} for row in rows if view}
