"""Score a policy without a simulator, by its error on episodes that it did not learn from."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.digests import digest_of
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError
from rollbook.core.identity import identity_of
from rollbook.core.names import Aliased
from rollbook.core.policy import Policy
from rollbook.core.progress import progress
from rollbook.core.tables import write_csv
from rollbook.data.mix import is_demonstration, label_of
from rollbook.sim.evaluation.chunks import Chunks
from rollbook.sim.evaluation.intervals import mean_return
from rollbook.sim.evaluation.records import save_scores


class ScoredSet(NamedTuple):
    """The episodes of one dataset that are scored."""

    name: str  # stands for the task of episodes that name none
    dataset: Dataset
    indices: Sequence[int]


class _Score(NamedTuple):
    row: dict[str, Any]
    error: float
    error_of_mean: float


def score_offline(
    out: Path,
    policy_for: Callable[[Episode, str], Policy],
    tests: Sequence[ScoredSet],
    execute: int | None,
    *,
    looks: bool,
) -> dict[str, Any]:
    """Show a policy each demonstration step by step, write the records and return the scores.

    An episode's error is the mean absolute difference from its actions, in their own units. One
    that several datasets hold counts once, with the mean of its errors there. `error_of_mean` is
    that of always giving the mean action of a dataset's scored episodes.

    Args:
        out: The folder for the records.
        policy_for: Gives the policy for an episode, and takes a text that names it in errors.
        tests: The episodes to score.
        execute: How many actions of each chunk count. None: all.
        looks: Whether the policy is shown frames.

    """
    by_identity: dict[str, list[_Score]] = defaultdict(list)
    with progress("held-out error", sum(len(test.indices) for test in tests)) as advance:
        for name, dataset, indices in tests:
            scored = []
            for index in indices:
                episode = dataset.episode(index, None if looks else ())
                if is_demonstration(episode) and episode.action.size:
                    where = f"{dataset.path}, episode {index}"
                    labels = label_of(episode).reshape(len(episode), -1).astype(float)
                    given = _actions(policy_for(episode, where), episode, execute, where)
                    row = {"task": episode.task or name, "episode": index, "error": 0.0}
                    row |= {"steps": len(episode), "start": digest_of(labels.tolist())[:16]}
                    row |= {"video": "", "identity": identity_of(episode)}
                    scored.append((row, float(np.abs(given - labels).mean()), labels))
                advance(1)
            mean = np.concatenate([labels for *_, labels in scored]).mean(axis=0) if scored else 0
            for row, error, labels in scored:
                score = _Score(row, error, float(np.abs(labels - mean).mean()))
                by_identity[str(row["identity"])].append(score)
    if not by_identity:
        paths = ", ".join(str(test.dataset.path) for test in tests)
        raise DataError(f"{paths} holds out no successful episode with actions")
    groups = list(by_identity.values())
    rows = [same[0].row | {"error": _mean([s.error for s in same])} for same in groups]
    write_csv(out / "episodes.csv", rows)
    by_task = {
        task: mean_return([row["error"] for row in rows if row["task"] == task], "error")
        for task in sorted({row["task"] for row in rows})
    }
    scores = mean_return([row["error"] for row in rows], "error")
    of_mean = _mean([float(np.mean([s.error_of_mean for s in same])) for same in groups])
    return save_scores(out, scores | {"error_of_mean": of_mean, "tasks": by_task})


def _mean(errors: Sequence[float]) -> float:
    return round(float(np.mean(errors)), 6)


def _actions(policy: Policy, episode: Episode, execute: int | None, where: str) -> Array:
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
    return np.concatenate([chunks.next(step, f"{where}, step {t}") for t, step in enumerate(steps)])
