"""Hand a checkpoint to the evaluator."""

from functools import partial
from pathlib import Path
from typing import Any

from rollbook.agents.cards import read_card
from rollbook.agents.dqn.config import DqnCard
from rollbook.agents.dqn.policy import load_dqn
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.sim.evaluation.evaluate import Evaluation, play
from rollbook.sim.evaluation.records import save_games


def evaluate_dqn(
    out: Path, checkpoint: Path, *, config: EvaluateConfig, workers: int = 1
) -> dict[str, Any]:
    """Play full games, write the records to `out` and return the scores."""
    env = read_card(checkpoint, DqnCard).config.env
    games = play(
        partial(load_dqn, checkpoint, config.device), Evaluation.of_game(env, config), workers
    )
    return save_games(out, games, env, config.videos)
