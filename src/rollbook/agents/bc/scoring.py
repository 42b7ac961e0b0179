"""Hand a checkpoint to the evaluator, which knows policies and no agents."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.loading import load_bc
from rollbook.agents.cards import read_card
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.sim.evaluation.evaluate import Evaluation, play
from rollbook.sim.evaluation.records import save_records


def evaluate_bc(
    out: Path,
    checkpoint: Path,
    *,
    config: EvaluateConfig,
    instructions: Mapping[str, Sequence[str]],
    workers: int = 1,
) -> dict[str, Any]:
    """Score it on the tasks of `instructions`, write the records to `out` and return the scores."""
    card = read_card(checkpoint, BcCard)
    config.check_suits(card.config.inputs)
    evaluation = Evaluation(card.instructions_for(instructions, config), config, card.seen_starts)
    results = play(partial(load_bc, checkpoint), evaluation, workers)
    return save_records(out, results, config.videos, workers)
