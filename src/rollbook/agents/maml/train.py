"""Meta-train a policy: draw tasks, adapt to each, and take a TRPO step on the outcome."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from rollbook.agents.checkpoints import read_weights, save_weights
from rollbook.agents.compute import choose_device, keep_freed_memory, repeatable, thread_pool
from rollbook.agents.contract import Training
from rollbook.agents.maml.config import MamlCard
from rollbook.agents.maml.experience import Experience, groups
from rollbook.agents.maml.network import Network
from rollbook.agents.maml.sampling import Setup, check_memory, sampler
from rollbook.agents.maml.trpo import meta_step
from rollbook.agents.snapshot import Snapshot
from rollbook.agents.steps import folder_of_step, selects
from rollbook.core.progress import progress
from rollbook.core.seeding import generator
from rollbook.core.stopping import stop_deferred
from rollbook.core.tables import write_csv


def train_maml(training: Training) -> dict[str, Any]:
    """Train, and save a checkpoint. An earlier try's snapshot leads to the same weights."""
    config, out, seed, workers = training.config, training.out, training.seed, training.workers
    device, family = choose_device(config.device), config.env.make()
    check_memory(config, family, is_training=True)
    network = Network(config, family.spaces)
    first = network.flatten(read_weights(training.init)) if training.init else network.initial(seed)
    state = nn.ParameterDict({"weights": first.to(device)}).requires_grad_(False)
    weights, snapshot = state["weights"], Snapshot(training.scratch / "snapshot.safetensors", state)
    curve = (snapshot.restore() or {"curve": []})["curve"]
    if curve:
        print(f"train maml: resuming after iteration {len(curve)}", file=sys.stderr)
    rates = (config.inner_rate,) * config.inner_steps
    together = groups(config.meta_batch_size, family.horizon * config.episodes, device)
    candidates = config.select.steps_to_save(config.iterations) if selects(config) else ()
    card = MamlCard(config=config, seed=seed, spaces=family.spaces)

    def save(folder: Path) -> None:
        save_weights(folder, {k: v.clone() for k, v in network.named(weights).items()}, card)

    keep_freed_memory()
    with (
        sampler(Setup(config, rates, device, is_training=True), family, workers) as sample,
        repeatable(torch.get_num_threads(), device),
        thread_pool(workers) as pool,
        progress("train maml", config.iterations) as advance,
        stop_deferred(),
    ):
        advance(len(curve))
        for iteration in range(len(curve), config.iterations):
            batch = ("training", seed, iteration)
            tasks = family.sample_tasks(config.meta_batch_size, generator(*batch), held_out=False)
            results = sample(weights, tasks, batch)
            rounds = list(zip(*(each.rows for each in results), strict=True))
            experiences = [
                [Experience.of(rows[some], device) for rows in rounds] for some in together
            ]
            max_kl = config.max_kl_at(iteration)
            update = meta_step(network, weights, experiences, config, max_kl, pool.map)
            weights.copy_(update.weights)
            returns = np.mean([each.returns for each in results], axis=(0, 2))
            figures = {
                "return_before": returns[0],
                "return_after": returns[-1],
                "loss": update.loss,
                "kl": update.divergence,
            }
            curve.append(
                {"step": iteration + 1} | {k: round(float(v), 6) for k, v in figures.items()}
            )
            training.log(**curve[-1])
            if iteration + 1 in candidates:
                save(folder_of_step(out, iteration + 1))
            if snapshot.is_due:
                snapshot.save({"curve": curve})
            advance(1)
    save(out)
    write_csv(out / "curve.csv", curve)
    last = {name: curve[-1][name] for name in ("return_before", "return_after")}
    return {"family": config.env.family, "iterations": config.iterations, **last}
