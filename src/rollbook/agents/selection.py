"""Choose the best of a training's checkpoints, on initial states that no test has."""

from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from rollbook.agents.contract import Agent, Training
from rollbook.agents.steps import SELECTION_FILE, CannotLoadError, saved_steps
from rollbook.artifacts.manifest import MAX_BYTES
from rollbook.core.digests import digest_of
from rollbook.core.display import note
from rollbook.core.documents import read_json, write_json
from rollbook.core.errors import DataError, UsageError
from rollbook.core.progress import ACTIVITY
from rollbook.core.tables import write_csv
from rollbook.sim.evaluation.intervals import metric_of


def choose_step(agent: Agent, training: Training) -> int:
    """Try the last checkpoints in `out/steps`, and write their scores to `selection.csv`.

    One that does not load, as one that a kill has cut short, is passed over. Of equally good ones,
    the latest is chosen.
    """
    wanted, folders = training.config.select.checkpoints, saved_steps(training.out)
    if not folders:
        raise UsageError("`select` needs `train` to save checkpoints as out/steps/<n>/")
    rows: list[dict[str, Any]] = []
    faults = {}
    for step in reversed(folders):
        if len(rows) == wanted:
            break
        ACTIVITY.label_next(f"trying step {step}")
        try:
            scores = _scores_of(agent, training, step)
        except CannotLoadError as error:
            faults[step] = error
            continue
        figures = (metric_of(scores), "ci_low", "ci_high", "episodes")
        rows.insert(0, {"step": step} | {name: scores[name] for name in figures})
    if not rows:
        raise UsageError(
            f"none of the checkpoints in out/steps loads; the last: {faults[max(faults)]}"
        )
    for step, fault in faults.items():
        note(f"out/steps/{step} does not load, and was passed over: {fault}")
    chosen: int = max(rows, key=lambda row: (row[metric_of(row)], row["step"]))["step"]
    rows = [row | {"chosen": row["step"] == chosen} for row in rows]
    write_csv(training.out / SELECTION_FILE, rows)
    return chosen


def _scores_of(agent: Agent, training: Training, step: int) -> dict[str, Any]:
    """Play a checkpoint, unless an interrupted try has."""
    trial = [training.config.select.episodes, training.played_as, training.serving]
    file = training.scratch / f"scores-{step}-{digest_of(to_jsonable_python(trial))[:16]}.json"
    with suppress(DataError, FileNotFoundError):
        return dict(read_json(file, DataError, MAX_BYTES))
    scores = agent.try_step(training, saved_steps(training.out)[step])
    write_json(file, scores)
    return scores
