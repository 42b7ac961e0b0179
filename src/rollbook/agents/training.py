"""The train stage, which is the same for every kind of agent."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbook.agents.contract import Agent, Training
from rollbook.agents.scoring import playing
from rollbook.artifacts.staging import link_tree
from rollbook.core.errors import UsageError
from rollbook.core.registry import AGENTS, TASKS
from rollbook.core.seeding import Purpose
from rollbook.core.tables import write_csv
from rollbook.data.fields import DataPath
from rollbook.data.mix import DataMix
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.sim.evaluation.evaluate import Evaluation, play


def train(
    out: Path,
    *inputs: DataPath,
    config: Any,
    seed: int,
    resume: Path,
    mix: DataMix | None = None,
    serving: Any = None,
    workers: int = 1,
) -> dict[str, Any]:
    """Train the agent of `config.kind`, and keep the checkpoint that plays best.

    An agent that can resume works in a folder within `resume`, which outlives a failed try.
    """
    agent: Agent = AGENTS.get(config.kind)
    folder = resume / "out" if agent.resumes(config) else out
    resumed = folder != out and any(folder.glob("*"))
    folder.mkdir(exist_ok=True)
    training = Training(
        folder, config, seed, inputs, mix or DataMix(), resumed, resume, serving, workers
    )
    try:
        summary = agent.train(training)
    finally:
        if folder != out and not any(folder.iterdir()):  # then there is nothing to resume
            folder.rmdir()
    if folder != out:
        link_tree(folder, out)
    training = replace(training, out=out)
    has_choice = hasattr(config, "select") and config.select.checkpoints > 1
    return summary | agent.finish(training, _best_step(agent, training) if has_choice else None)


def _best_step(agent: Agent, training: Training) -> int:
    """Play the last checkpoints in `out/steps`, and write their scores to `selection.csv`."""
    out, select, card = training.out, training.config.select, agent.card(training.out)
    folders = {int(each.name): each for each in out.glob("steps/*/") if each.name.isdecimal()}
    if not folders:
        raise UsageError("select.checkpoints needs `train` to save checkpoints as out/steps/<n>/")
    if not all(map(TASKS.find, card.tasks)):
        raise UsageError("select.checkpoints needs a simulator for each task of the data")
    config = EvaluateConfig(episodes=select.episodes)
    evaluation = Evaluation(
        card.instructions,
        config,
        card.seen_starts,
        Purpose.VALIDATION,
        card.views,
        task_options={task: card.options_for(task) for task in card.tasks},
    )
    rows: list[dict[str, Any]] = []
    for step in sorted(folders)[-select.checkpoints :]:
        with playing(out, training.serving, weights=folders[step]) as make_policy:
            results = play(make_policy, evaluation, 1 if training.serving else training.workers)
        success = round(sum(each.success for each in results) / len(results), 6)
        rows.append({"step": step, "success": success, "episodes": len(results)})
    chosen: int = max(rows, key=lambda row: (row["success"], row["step"]))["step"]
    write_csv(out / "selection.csv", [row | {"chosen": row["step"] == chosen} for row in rows])
    return chosen
