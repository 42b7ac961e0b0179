"""Measure an agent's error on episodes that it did not learn from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rollbook.agents.cards import Experience
from rollbook.agents.prepared_policy import preparation_for, prepared
from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.core.errors import UsageError
from rollbook.core.feature import non_camera_observations
from rollbook.core.identity import signs_of
from rollbook.core.policy import Policy
from rollbook.data.splits import held_out
from rollbook.sim.evaluation.offline import ScoredSet, score_offline
from rollbook.sim.evaluation.starts import stored_fingerprints


def score_held_out(
    out: Path,
    policy: Policy,
    experience: Experience,
    datasets: Sequence[Dataset],
    *,
    names: Sequence[str] = (),
    episodes: Sequence[Sequence[int]] | None = None,
    execute: int | None = None,
    looks: bool,
) -> dict[str, Any]:
    """Score a policy, write the records to `out` and return the scores.

    Args:
        out: The folder for the records.
        policy: The policy as it was trained.
        experience: What its checkpoint says of its training data.
        datasets: The data to score it on.
        names: What each dataset is called in the records. By default, its own name.
        episodes: For each dataset, the indices to choose from. By default, those that are held
            out. Any that shares its origin with an episode of the training is left out.
        execute: How many actions of each chunk count. None: all.
        looks: Whether the policy is shown frames.

    """
    tests = [
        ScoredSet(name, dataset, unlearnt(experience, dataset, some))
        for name, dataset, some in zip(
            names or [dataset.name for dataset in datasets],
            datasets,
            held_out(datasets) if episodes is None else episodes,
            strict=True,
        )
    ]
    if not any(test.indices for test in tests):
        paths = ", ".join(str(dataset.path) for dataset in datasets)
        raise UsageError(f"the agent has trained on all of {paths}, so none is held out")

    def policy_for(episode: Episode, where: str) -> Policy:
        left = preparation_for(episode.task, experience.preparations).left_for(episode, where)
        return prepared(policy, {episode.task: left})

    return score_offline(out, policy_for, sorted(tests, key=lambda t: t.name), execute, looks=looks)


def unlearnt(experience: Experience, dataset: Dataset, indices: Sequence[int]) -> list[int]:
    """Keep those of the episodes that neither an agent nor its base has learnt from."""
    learnt = {*(experience.trained_on or ()), *experience.fingerprints}
    starts = set(experience.learnt_starts)

    def is_new(episode: Episode) -> bool:
        first = {key: rows[0] for key, rows in non_camera_observations(episode).items()}
        own = stored_fingerprints(episode.task, first, is_collected=False) if starts else ()
        return learnt.isdisjoint(signs_of(episode)) and starts.isdisjoint(own)

    return [index for index in indices if is_new(dataset.lazy_episode(index, ()))]
