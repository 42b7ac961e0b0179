"""Hand a checkpoint to the evaluator, which knows policies and no agents."""

from functools import partial
from pathlib import Path
from typing import Any

from rollbook.agents.bc.checkpoint import load_policy, read_card
from rollbook.evaluation.config import EvaluateConfig
from rollbook.evaluation.evaluate import run_trials
from rollbook.evaluation.scores import save_scores


def evaluate_checkpoint(
    out: Path, checkpoint: Path, *, config: EvaluateConfig, workers: int = 1
) -> dict[str, Any]:
    """Score a checkpoint on each of its tasks, write the records to `out` and return the scores."""
    card = read_card(checkpoint)
    make_policy = partial(load_policy, checkpoint)
    trials = run_trials(
        make_policy, card.tasks, config, seen_starts=card.seen_starts, workers=workers
    )
    return save_scores(out, trials)
