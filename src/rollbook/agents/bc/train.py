"""Behaviour cloning: take gradient steps on the demonstrations."""

import shutil
import sys
from collections.abc import Collection
from typing import Any

import numpy as np
import torch

from rollbook.agents.bc.demonstrations import Demonstrations, read_demonstrations
from rollbook.agents.bc.finetuning import start_from
from rollbook.agents.bc.loading import load_bc
from rollbook.agents.bc.losses import StateLoss, VisionLoss
from rollbook.agents.bc.stepping import Stepper
from rollbook.agents.cards import Experience, read_card
from rollbook.agents.checkpoints import save_checkpoint
from rollbook.agents.compute import choose_device, keep_freed_memory, repeatable
from rollbook.agents.contract import Training
from rollbook.agents.held_out import score_held_out
from rollbook.agents.snapshot import Snapshot
from rollbook.agents.steps import folder_of_step, selects
from rollbook.artifacts.staging import link_tree
from rollbook.core.errors import RollbookError, UsageError
from rollbook.core.progress import progress
from rollbook.core.registry import TASKS
from rollbook.core.stopping import stop_deferred
from rollbook.core.tables import write_csv
from rollbook.data.opening import open_dataset

_STEPS_PER_CURVE_POINT = 100
_WARM_UP_SHARE = 0.1
HELD_OUT = "held_out"

Rows = list[dict[str, Any]]


def train_bc(training: Training) -> dict[str, Any]:
    """Train on the successful episodes, and save the last checkpoints in `out/steps`.

    A try that finds an earlier one's snapshot goes on from it, to the same weights.
    """
    config, out, seed = training.config, training.out, training.seed
    device = choose_device(config.device)
    steps = config.select.steps_to_save(config.steps)
    keep_freed_memory()
    with repeatable(config.threads, device), torch.random.fork_rng(devices=[]):
        data = read_demonstrations(training.inputs, training.mix, config, seed, training.init)
        if selects(config) and not all(map(TASKS.find, data.card.tasks)):
            raise UsageError("`select` needs a simulator for each task of the data")
        torch.manual_seed(seed)
        curve = _optimise(data, device, training, steps)
    link_tree(folder_of_step(out, config.steps), out)
    write_csv(out / "curve.csv", curve)
    return {"tasks": data.card.tasks, "samples": int(data.sizes.sum()), "loss": curve[-1]["loss"]}


def keep_step(training: Training, step: int) -> dict[str, Any]:
    """Make one checkpoint the policy's own, and measure its error if episodes were held out."""
    out, mix = training.out, training.mix
    link_tree(folder_of_step(out, step), out)
    if not selects(training.config):
        shutil.rmtree(out / "steps")
    if not mix.holds_out:
        return {"step": step}
    (out / HELD_OUT).mkdir()
    error = score_held_out(
        out / HELD_OUT,
        load_bc(out),
        read_card(out, Experience),
        [open_dataset(path) for path in training.inputs],
        names=mix.names,
        looks=bool(training.config.pixels),
    )
    return {"step": step, HELD_OUT: error}


def _optimise(
    data: Demonstrations, device: torch.device, training: Training, candidates: Collection[int]
) -> Rows:
    """Take the gradient steps, saving the candidates. Give the mean losses of every hundred."""
    config, workers = data.card.config, training.workers
    objective = VisionLoss(data, device, workers) if config.vision else StateLoss(data, device)
    if training.init:
        start_from(training.init, objective.network, objective.card)
    stepper = Stepper(objective, device)
    snapshot = Snapshot(training.scratch / "snapshot.safetensors", stepper, stepper.optimiser)
    notes = snapshot.restore() or {"step": 0, "curve": [], "recent": []}
    first, curve, recent = notes["step"], notes["curve"], notes["recent"]
    if first:
        print(f"train bc: resuming after step {first}", file=sys.stderr)
    with progress("train bc", config.steps) as advance, stop_deferred():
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
                training.log(**curve[-1])
                recent.clear()
            if step in candidates:
                card = objective.card.model_copy(update={"step": step})
                save_checkpoint(folder_of_step(training.out, step), stepper.result, card)
            if saves:
                snapshot.save({"step": step, "curve": curve, "recent": recent})
            advance(1)
    return list(curve)


def _one_cycle(step: int, steps: int) -> float:
    """Rise in a line, then fall along a cosine."""
    rise = min(1.0, step / (_WARM_UP_SHARE * steps))
    return rise * float(1 + np.cos(np.pi * (step - 1) / steps)) / 2
