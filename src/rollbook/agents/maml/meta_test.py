"""Adapt meta-trained weights to tasks that they have not seen."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from rollbook.agents.cards import read_card
from rollbook.agents.checkpoints import read_weights
from rollbook.agents.compute import choose_device, keep_freed_memory
from rollbook.agents.maml.config import MamlCard, MamlConfig, MetaTestConfig
from rollbook.agents.maml.network import Network
from rollbook.agents.maml.sampling import Setup, check_memory, sampler
from rollbook.core.episode import Array
from rollbook.core.progress import progress
from rollbook.core.seeding import generator
from rollbook.sim.evaluation.adaptation import Outcome, save_outcome, score_outcome

_PATHS_KEPT = 6


def meta_test(
    out: Path,
    checkpoint: Path,
    *,
    config: MetaTestConfig,
    workers: int = 1,
) -> dict[str, Any]:
    """Test a checkpoint, write the records to `out` and return the scores."""
    training, tensors = read_card(checkpoint, MamlCard).config, read_weights(checkpoint)
    return save_outcome(out, adapt(training, tensors, config, workers=workers))


def try_step(folder: Path, tasks: int, workers: int) -> dict[str, Any]:
    """Score a checkpoint for `select`, on new draws of the training tasks that no test makes."""
    test = MetaTestConfig.parse(
        {"batches": 1, "meta_batch_size": min(tasks, 10_000), "split": "train"}
    )
    training, tensors = read_card(folder, MamlCard).config, read_weights(folder)
    return score_outcome(adapt(training, tensors, test, workers=workers, stream="selection"))


def adapt(
    training: MamlConfig,
    tensors: Mapping[str, Tensor],
    test: MetaTestConfig,
    *,
    workers: int = 1,
    device: str = "cpu",
    stream: str = "test",
) -> Outcome:
    """Play each task before every inner step and after the last. `stream` names their seeds."""
    rates, family = test.rates(training), training.env.make()
    setup = Setup(test.applied_to(training), rates, choose_device(device))
    weights = Network(training, family.spaces).flatten(tensors)
    check_memory(setup.config, family, is_training=False)
    keep_freed_memory()
    tasks, returns, successes = [], [], []
    paths: list[list[Array]] = []
    with (
        sampler(setup, family, workers) as sample,
        progress("meta-test", test.batches) as advance,
    ):
        for number in range(test.batches):
            batch, held_out = (stream, test.seed, number), test.split == "test"
            drawn = family.sample_tasks(test.meta_batch_size, generator(*batch), held_out=held_out)
            results = sample(weights, drawn, batch)
            tasks += drawn
            returns += [each.returns for each in results]
            successes += [each.successes for each in results]
            if family.has_paths:
                paths += [each.paths for each in results[: _PATHS_KEPT - len(paths)]]
            advance(1)
    known = None if any(each is None for each in successes) else np.array(successes)
    return Outcome(
        training.env.family,
        test.batches,
        tasks,
        np.array(returns),
        known,
        paths,
        family.return_limits,
    )
