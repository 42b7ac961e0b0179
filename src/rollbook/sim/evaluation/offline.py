"""Score a policy without a simulator, by its error on held-out episodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.core.manifest import digest_of
from rollbook.core.names import Aliased
from rollbook.core.policy import Policy
from rollbook.core.progress import progress
from rollbook.core.tables import write_csv
from rollbook.data.portion import is_demonstration, label_of
from rollbook.data.splits import held_out
from rollbook.sim.evaluation.chunks import Chunks
from rollbook.sim.evaluation.intervals import mean_return
from rollbook.sim.evaluation.records import save_scores


def score_offline(
    out: Path, policy: Policy, datasets: Sequence[Dataset], execute: int | None, *, looks: bool
) -> dict[str, Any]:
    """Show it each held-out demonstration step by step, write the records and return the scores.

    An episode's error is the mean absolute difference from its actions, in their own units.
    `error_of_mean` is that of always giving the dataset's mean held-out action.
    """
    rows: list[dict[str, Any]] = []
    plain: list[float] = []
    with progress("held-out error", sum(len(held_out(each)) for each in datasets)) as advance:
        for dataset in datasets:
            labels = []
            for index in held_out(dataset):
                episode = dataset.episode(index, None if looks else ())
                if is_demonstration(episode) and episode.action.size:
                    labels.append(label_of(episode).reshape(len(episode), -1).astype(float))
                    given = _actions(policy, episode, execute, f"{dataset.path}, episode {index}")
                    about = {"task": episode.task or dataset.name, "episode": index}
                    error = round(float(np.abs(given - labels[-1]).mean()), 6)
                    start = digest_of(labels[-1].tolist())[:16]
                    rows.append(
                        about | {"error": error, "steps": len(episode), "start": start, "video": ""}
                    )
                advance(1)
            if not labels:
                raise DataError(f"{dataset.path} holds out no successful episode with actions")
            plain += [np.abs(each - np.concatenate(labels).mean(axis=0)).mean() for each in labels]
    write_csv(out / "episodes.csv", rows)
    by_task = {
        task: mean_return([row["error"] for row in rows if row["task"] == task], "error")
        for task in sorted({row["task"] for row in rows})
    }
    scores = mean_return([row["error"] for row in rows], "error")
    return save_scores(
        out, scores | {"error_of_mean": round(float(np.mean(plain)), 6), "tasks": by_task}
    )


def _actions(policy: Policy, episode: Episode, execute: int | None, where: str) -> Any:
    drawn = {episode.features[name].camera or name: rows for name, rows in episode.frames.items()}
    shown = {
        **episode.observations,
        **drawn,
        **episode.frames,
        "instruction": episode.step_instructions,
    }
    chunks = Chunks(policy, 1, episode.action.shape[1:], execute)
    policy.reset(episode.task)
    steps = (
        Aliased({k: rows[t : t + 1] for k, rows in shown.items()}) for t in range(len(episode))
    )
    return np.concatenate([chunks.next(each, f"{where}, step {t}") for t, each in enumerate(steps)])
