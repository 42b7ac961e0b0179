"""Behaviour cloning: descend the loss, then keep the checkpoint that plays best."""

import shutil
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.config import BcConfig
from rollbook.agents.bc.demonstrations import Demonstrations, read_demonstrations
from rollbook.agents.bc.loading import load_bc
from rollbook.agents.bc.losses import SightLoss, StateLoss
from rollbook.agents.bc.stepping import Stepper
from rollbook.agents.checkpoints import save_checkpoint
from rollbook.agents.compute import choose_device, keep_freed_memory, repeatable
from rollbook.agents.held_out import score_held_out
from rollbook.agents.loading import load_policy
from rollbook.agents.snapshot import Snapshot
from rollbook.core.errors import RollbookError, UsageError
from rollbook.core.progress import progress
from rollbook.core.registry import TASKS
from rollbook.core.seeding import Purpose
from rollbook.core.tables import write_csv
from rollbook.data.fields import DataPath
from rollbook.data.opening import open_dataset
from rollbook.data.portion import Portion
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.sim.evaluation.evaluate import Evaluation, play

_STEPS_PER_CURVE_POINT = 100
_WARM_UP_SHARE = 0.1
HELD_OUT = "held_out"

Rows = list[dict[str, Any]]


def train_bc(
    out: Path,
    *datasets: DataPath,
    config: BcConfig,
    seed: int,
    resume: Path,
    portion: Portion | None = None,
    workers: int = 1,
) -> dict[str, Any]:
    """Train on the successful episodes of `datasets`, and write a checkpoint to `out`.

    A run that finds an earlier one's files in `resume` goes on from them, to the same weights.
    """
    device = choose_device(config.device)
    tenths = range(10, 10 - config.select.checkpoints, -1)
    candidates = {step: resume / str(step) for n in tenths for step in [-(-config.steps * n // 10)]}
    keep_freed_memory()
    with repeatable(config.threads, device), torch.random.fork_rng(devices=[]):
        data = read_demonstrations(datasets, portion or Portion(), config, seed)
        if len(candidates) > 1 and not all(map(TASKS.find, data.card.tasks)):
            raise UsageError("select.checkpoints needs a simulator for each task of the data")
        torch.manual_seed(seed)
        curve = _descend(data, device, resume / "snapshot.safetensors", candidates, workers)
    chosen = config.steps
    if len(candidates) > 1:
        rows = [_play(data.card, candidates[step], step, workers) for step in sorted(candidates)]
        chosen = max(rows, key=lambda row: (row["success"], row["step"]))["step"]
        write_csv(out / "selection.csv", [row | {"chosen": row["step"] == chosen} for row in rows])
    shutil.copytree(candidates[chosen], out, dirs_exist_ok=True)
    write_csv(out / "curve.csv", curve)
    counts: dict[str, Any] = {
        "tasks": data.card.tasks,
        "samples": int(data.sizes.sum()),
        "step": chosen,
    }
    if portion and portion.holds_out:
        (out / HELD_OUT).mkdir()
        counts[HELD_OUT] = score_held_out(
            out / HELD_OUT,
            load_bc(out),
            data.card,
            [open_dataset(path) for path in datasets],
            names=portion.names,
            looks=bool(config.pixels),
        )
    return counts | {"loss": curve[-1]["loss"]}


def _descend(
    data: Demonstrations,
    device: torch.device,
    file: Path,
    candidates: Mapping[int, Path],
    workers: int,
) -> Rows:
    """Take the gradient steps, saving the candidates. Give the mean losses of every hundred."""
    config = data.card.config
    objective = SightLoss(data, device, workers) if config.sight else StateLoss(data, device)
    stepper = Stepper(objective, device)
    snapshot = Snapshot(file, stepper, stepper.optimiser)
    notes = snapshot.restore() or {"step": 0, "curve": [], "recent": []}
    first, curve, recent = notes["step"], notes["curve"], notes["recent"]
    if first:
        print(f"train bc: resuming after step {first}", file=sys.stderr)
    with progress("train bc", config.steps) as advance:
        advance(first)
        unread: list[torch.Tensor] = []  # reading a loss would make the host wait for the device
        for step, drawn in zip(
            range(first + 1, config.steps + 1), objective.draws(first), strict=False
        ):
            unread.append(
                stepper.step(drawn, config.learning_rate * _one_cycle(step, config.steps))
            )
            ends_point = step % _STEPS_PER_CURVE_POINT == 0 or step == config.steps
            saves = snapshot.is_due or step == config.steps
            if ends_point or saves or step in candidates:
                recent += torch.stack(unread).tolist()
                unread.clear()
                if not (is_finite := np.isfinite(recent).all(axis=1)).all():
                    failed = step - len(recent) + 1 + is_finite.argmin()
                    raise RollbookError(
                        f"the loss is not finite at step {failed}; lower learning_rate"
                    )
            if ends_point:
                means = np.mean(recent, axis=0).round(6).tolist()
                curve.append({"step": step, **dict(zip(stepper.names, means, strict=True))})
                recent.clear()
            if step in candidates:
                card = objective.card.model_copy(update={"step": step})
                save_checkpoint(candidates[step], stepper.result, card)
            if saves:
                snapshot.save({"step": step, "curve": curve, "recent": recent})
            advance(1)
    return list(curve)


def _one_cycle(step: int, steps: int) -> float:
    """Rise in a line, then fall along a cosine."""
    rise = min(1.0, step / (_WARM_UP_SHARE * steps))
    return rise * float(1 + np.cos(np.pi * (step - 1) / steps)) / 2


def _play(card: BcCard, checkpoint: Path, step: int, workers: int) -> dict[str, Any]:
    config = EvaluateConfig(episodes=card.config.select.episodes)
    evaluation = Evaluation(card.instructions, config, card.seen_starts, Purpose.VALIDATION)
    results = play(partial(load_policy, checkpoint), evaluation, workers)
    success = round(sum(each.success for each in results) / len(results), 6)
    return {"step": step, "success": success, "episodes": len(results)}
