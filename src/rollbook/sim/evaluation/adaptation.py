"""The scores and records of a meta-test: returns by inner step, with paired intervals."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.tables import write_csv
from rollbook.sim.evaluation.intervals import UNBOUNDED, mean_return
from rollbook.sim.evaluation.outcomes import FORMAT_VERSION
from rollbook.sim.evaluation.records import save_scores

RESULTS_FILE = "results.npz"
PATHS_FILE = "paths.csv"


class Outcome(NamedTuple):
    """What a meta-test saw. A round is the episodes before an inner step, or after the last."""

    family: str
    batches: int
    tasks: Sequence[Any]
    returns: Array  # (tasks, rounds, episodes)
    successes: Array | None  # (tasks, rounds, episodes)
    paths: Sequence[Sequence[Array]]  # for the first few tasks, each round's path, (steps, 2)
    limits: tuple[float, float] = UNBOUNDED  # the lowest and highest return of an episode


def score_outcome(outcome: Outcome) -> dict[str, Any]:
    """Give the last round's return, and under `steps` each round's, with its gain over the first.

    Intervals are over tasks, since a task's episodes share one adaptation.
    """
    means = outcome.returns.mean(axis=2)
    episodes = {"episodes": outcome.returns[:, 0].size}
    steps: dict[str, Any] = {}
    for step, column in enumerate(means.T):
        gain = mean_return((column - means[:, 0]).tolist()) | episodes
        steps[str(step)] = (
            mean_return(column.tolist(), limits=outcome.limits) | episodes | {"gain": gain}
        )
        if outcome.successes is not None:
            steps[str(step)]["solved"] = round(float(outcome.successes[:, step].mean()), 6)
    last = mean_return(column.tolist(), limits=outcome.limits) | episodes
    return last | {"family": outcome.family, "task_count": len(means), "steps": steps}


def write_results(file: BinaryIO, outcome: Outcome) -> None:
    """Write an npz file that needs no pickle."""

    def by_batch(values: Array) -> Array:
        return values.reshape(outcome.batches, -1, *values.shape[1:]).transpose(2, 0, 1, 3)

    returns = by_batch(outcome.returns.astype(np.float32))
    arrays: dict[str, Any] = {
        "tasks": _as_records(outcome.tasks),
        "train_returns": returns[0],
        "valid_returns": returns[-1],
        "step_returns": returns,
        "format_version": FORMAT_VERSION,
    }
    if outcome.successes is not None:
        arrays["step_successes"] = by_batch(outcome.successes)
    np.savez(file, **arrays)


def save_outcome(out: Path, outcome: Outcome) -> dict[str, Any]:
    """Write all records into the folder `out`, and return the scores."""
    with (out / RESULTS_FILE).open("wb") as file:
        write_results(file, outcome)
    points = [
        {"task": task, "step": step, "x": round(x, 4), "y": round(y, 4)}
        for task, rounds in enumerate(outcome.paths)
        for step, path in [("goal", outcome.tasks[task]["goal"][None]), *enumerate(rounds)]
        for x, y in path.tolist()
    ]
    if points:
        write_csv(out / PATHS_FILE, points)
    return save_scores(out, score_outcome(outcome))


def _as_records(tasks: Sequence[Any]) -> Array:
    """Make `records[i]["goal"]` work as it does on the dicts. Odd tasks become JSON text."""
    dicts = [task if isinstance(task, Mapping) and task else {"task": task} for task in tasks]
    if any(entry.keys() != dicts[0].keys() for entry in dicts):
        dicts = [{"task": task} for task in tasks]
    columns = {str(key): _column([entry[key] for entry in dicts]) for key in dicts[0]}
    fields = [(key, column.dtype, column.shape[1:]) for key, column in columns.items()]
    records = np.zeros(len(tasks), fields)
    for key, column in columns.items():
        records[key] = column
    return records


def _column(values: list[Any]) -> Array:
    with suppress(ValueError):  # of unequal shapes
        if not (column := np.array(values)).dtype.hasobject:
            return column
    return np.array([json.dumps(value, default=_plain) for value in values])


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__
