"""Score a server, and go on from the episodes that an interrupted run has finished."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from pydantic_core import to_jsonable_python

from rollbook.core.display import note
from rollbook.core.episode import Array
from rollbook.core.policy import Policy
from rollbook.sim.evaluation.evaluate import Evaluation, play
from rollbook.sim.evaluation.journal import Journal
from rollbook.sim.evaluation.results import EpisodeResult
from rollbook.sim.evaluation.simulators import describe_simulator

_MOST_SPREADS = 2  # by which a policy that samples may differ from its earlier self


def play_resumably(
    make_policy: Callable[[], Policy], evaluation: Evaluation, workers: int, server: object
) -> list[EpisodeResult]:
    """Do as `play` does. `server` is a JSON value of all that is known of the policy.

    Its weights cannot be seen. So earlier episodes count only if it still begins them as it did.
    """
    settings = to_jsonable_python(vars(evaluation), fallback=sorted)
    simulators = [describe_simulator(task, {}) for task in evaluation.instructions]
    journal = Journal([server, settings, simulators])
    done = {
        (task, batch.start): found
        for task in evaluation.instructions
        for batch in evaluation.config.batches
        if (found := journal.find(task, batch.start))
    }
    if done and not _acts_as_before(make_policy, evaluation, next(iter(done.values()))):
        note("the server acts otherwise than in the interrupted run, so all is played again")
        journal.discard()
        done = {}
    if done:
        note(f"going on from {sum(map(len, done.values()))} episodes that an earlier run finished")
    results = play(make_policy, replace(evaluation, journal=journal), workers, done)
    journal.discard()
    return results


def _acts_as_before(
    make_policy: Callable[[], Policy], evaluation: Evaluation, batch: Sequence[EpisodeResult]
) -> bool:
    task, first = batch[0].task, batch[0].episode
    probe = replace(evaluation, instructions={task: evaluation.instructions[task]}, max_steps=1)
    others = {(task, each.start): () for each in evaluation.config.batches if each.start != first}

    def first_actions() -> Array:
        return np.array([result.actions[0] for result in play(make_policy, probe, 1, others)])

    before, now = np.array([result.actions[0] for result in batch]), first_actions()
    if np.allclose(before, now, rtol=0, atol=1e-6):
        return True
    return bool(np.abs(now - before).mean() <= _MOST_SPREADS * np.abs(now - first_actions()).mean())
