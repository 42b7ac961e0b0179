"""Hand a checkpoint to the evaluator, which knows policies and no agents."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.loading import load_bc
from rollbook.agents.cards import read_card
from rollbook.core.errors import UsageError
from rollbook.evaluation.config import EvaluateConfig
from rollbook.evaluation.evaluate import Exam, run_trials
from rollbook.evaluation.records import save_records


def evaluate_bc(
    out: Path,
    checkpoint: Path,
    *,
    config: EvaluateConfig,
    wordings: Mapping[str, Sequence[str]] | None = None,
    workers: int = 1,
) -> dict[str, Any]:
    """Score a checkpoint on each of its tasks, write the records to `out` and return the scores.

    With `wordings`, the policy is told only those of them that it did not train on.
    """
    card = read_card(checkpoint, BcCard)
    config.check_suits(card.config.inputs)
    instructions = card.instructions if wordings is None else _held_out(card, wordings)
    exam = Exam({task: instructions[task] for task in card.tasks}, config, card.seen_starts)
    trials = run_trials(partial(load_bc, checkpoint), exam, workers)
    return save_records(out, trials, config.videos, workers)


def _held_out(card: BcCard, wordings: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    seen = set(card.wordings)
    unseen = {task: [text for text in wordings[task] if text not in seen] for task in card.tasks}
    for task, texts in unseen.items():
        if not texts:
            raise UsageError(
                f"the policy trained on every wording of {task}; "
                "collect with instructions.hold_out, or name a file of other wordings"
            )
    return unseen
