"""Train and score a kind of agent that a user has registered."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rollbook.agents.cards import REGISTERED_CARD_FILE, RegisteredCard, RegisteredConfig, read_card
from rollbook.agents.loading import load_policy
from rollbook.agents.training_data import Seen, drawn_with
from rollbook.core.documents import write_json
from rollbook.core.registry import AGENTS, resolve
from rollbook.data.opening import open_dataset
from rollbook.rendering.config import RenderConfig
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.sim.evaluation.evaluate import Evaluation, play
from rollbook.sim.evaluation.records import save_records


def train_registered(
    out: Path, *paths: Path, config: RegisteredConfig, seed: int
) -> dict[str, Any]:
    """Let the user's function fill `out`, and add a card that says what it was shown."""
    datasets, seen, views = [open_dataset(path) for path in paths], Seen(), {}
    for dataset in datasets:
        for episode in dataset.episodes(cameras=()):
            seen.add(episode)
        for drawn in drawn_with(dataset.path) if dataset.task else ():
            del drawn["jpeg_quality"]
            views[dataset.task] = RenderConfig.parse(drawn)
    resolve(AGENTS.get(config.kind).train)(datasets, out, copy.deepcopy(config.options), seed)
    tasks = sorted(filter(None, seen.instructions))
    card = RegisteredCard(
        config=config,
        seed=seed,
        tasks=tasks,
        instructions={task: seen.instructions[task] for task in tasks},
        seen_starts=seen.starts,
        views=views,
    )
    write_json(out / REGISTERED_CARD_FILE, card.model_dump(mode="json"))
    return {"tasks": tasks, "episodes": sum(map(len, datasets))}


def evaluate_registered(
    out: Path,
    checkpoint: Path,
    *,
    config: EvaluateConfig,
    instructions: Mapping[str, Sequence[str]],
    workers: int = 1,
) -> dict[str, Any]:
    """Score it on the tasks of `instructions`, write the records to `out` and return the scores."""
    card = read_card(checkpoint, RegisteredCard)
    texts = card.instructions_for(instructions, config)
    evaluation = Evaluation(texts, config, card.seen_starts, views=card.views)
    results = play(partial(load_policy, checkpoint), evaluation, workers)
    return save_records(out, results, config.videos, workers)
