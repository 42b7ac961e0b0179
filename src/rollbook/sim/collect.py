"""Let a task's scripted expert try start after start, until enough attempts have succeeded."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.episode import Episode, Floats, Start
from rollbook.core.errors import DataError
from rollbook.core.progress import progress
from rollbook.core.registry import TASKS
from rollbook.core.seeding import Purpose, generator, start_seed
from rollbook.core.workers import map_in_order
from rollbook.data.formats.store.layout import FORMAT_VERSION
from rollbook.data.formats.store.parts import stored_or_missing
from rollbook.data.formats.store.reader import Store
from rollbook.data.formats.store.resumable import ResumableStore
from rollbook.sim.collect_config import CollectConfig
from rollbook.sim.episodes import play_episode, store_attributes


def collect(
    out: Path,
    *,
    task: str,
    config: CollectConfig,
    instructions: Sequence[str],
    resume: Path,
    earlier: Path | None = None,
    parts: Sequence[Path] = (),
    workers: int = 1,
) -> dict[str, Any]:
    """Write a store of `config.episodes` successful episodes to `out`, and return its counts.

    No attempt is played that `resume`, an `earlier` store or one of the `parts` holds.
    """
    same = _still_wanted(earlier, config) if earlier else 0
    with ResumableStore(resume, earlier=earlier, same=same) as store:
        writer, demonstrator = store.writer, Demonstrator(task, config, instructions)
        attempts = int(writer.meta("attempt")[-1]) + 1 if writer.episodes else 0
        successes = int(writer.meta("success").sum())
        numbers = range(attempts, config.attempt_limit)
        with (
            closing(_attempts(demonstrator, numbers, parts, workers)) as episodes,
            progress(f"collect {task}", config.episodes) as advance,
        ):
            advance(successes)
            while successes < config.episodes and (episode := next(episodes, None)):
                attempts += 1
                successes += bool(episode.success)
                if episode.success or config.keep_failures:
                    writer.add(episode)
                    store.save_if_due()
                advance(bool(episode.success))
        if successes < config.episodes:
            raise DataError(
                f"{task}: only {successes} of {attempts} attempts succeeded (a yield of "
                f"{successes / attempts:.0%}), and {config.episodes} episodes are wanted; "
                "raise max_attempts or lower the action noise"
                + (", or check the task's `expert` and `success`" if TASKS.source_of(task) else "")
            )
        counts = {"attempts": attempts, "successes": successes, "failures": attempts - successes}
        suite = next(iter(TASKS.get(task).packages), "task")
        attributes = {
            **demonstrator.attributes,
            "dataset_version": f"rollbook_{suite}_v{FORMAT_VERSION}",
            "seed_base": config.seed,
            "action_noise": config.noise.model_dump(),
            "keep_failures": config.keep_failures,
        }
        store.finish(out, attributes | counts)
    return {"task": task, "episodes": writer.episodes, "steps": writer.steps, **counts}


def collect_part(
    out: Path,
    *,
    task: str,
    config: CollectConfig,
    instructions: Sequence[str],
    span: tuple[int, int],
    resume: Path,
    workers: int = 1,
) -> dict[str, Any]:
    """Write the attempts from `span[0]` up to `span[1]`, failures too, for `collect` to join."""
    demonstrator = Demonstrator(task, config, instructions)
    with ResumableStore(resume) as store:
        numbers = range(*span)[store.writer.episodes :]
        for episode in _attempts(demonstrator, numbers, (), workers):
            store.writer.add(episode)
            store.save_if_due()
        store.finish(out, demonstrator.attributes | {"span": span})
    return {"episodes": store.writer.episodes}


def _still_wanted(earlier: Path, config: CollectConfig) -> int:
    """Count the earlier store's episodes that the new store begins with too."""
    meta = Store(earlier).meta
    before = meta["success"].cumsum() - meta["success"]
    return int(((before < config.episodes) & (meta["attempt"] < config.attempt_limit)).sum())


def _attempts(
    demonstrator: "Demonstrator",
    numbers: range,
    parts: Sequence[Path],
    workers: int,
) -> Generator[Episode, None, None]:
    make = demonstrator.make_another if workers > 1 else lambda: demonstrator
    for some, stored in stored_or_missing(numbers, parts):
        yield from (
            (part.episode(n) for part, n in stored) if stored else map_in_order(make, some, workers)
        )


class Demonstrator:
    """Plays any attempt of a task, knowing nothing of the attempts before it."""

    def __init__(self, task: str, config: CollectConfig, instructions: Sequence[str]) -> None:
        self._task, self._config, self._instructions = TASKS.get(task), config, instructions
        self.make_another = partial(Demonstrator, task, config, instructions)
        self._simulator = self._task.make()
        action = self._simulator.features["action"]
        with np.errstate(invalid="ignore"):
            spans = np.subtract(action.high or np.inf, action.low or -np.inf) * np.ones(
                action.shape
            )
        self._noise_std = config.noise.std * np.where(np.isfinite(spans), spans / 2, 1)

    @property
    def attributes(self) -> dict[str, Any]:
        """The root attributes of a store of its episodes."""
        return store_attributes(self._simulator, has_expert=True)

    def __call__(self, attempt: int) -> Episode:
        """Play until the task succeeds or the episode ends."""
        simulator, task, share = self._simulator, self._task, self._config.noise.share
        seed = start_seed(Purpose.DATA, self._config.seed, task.name, attempt, task.seed_bits)
        # Evenly spaced, so that every prefix of the attempts has the wanted share.
        noisy = math.floor((attempt + 1) * share) > math.floor(attempt * share)
        jitter = generator("noise", seed)

        def choose(_: int, expert: Any) -> Floats:
            return simulator.clip(expert + jitter.normal(0, self._noise_std)) if noisy else expert

        episode = play_episode(simulator, Start(seed), choose, has_expert=True)
        metadata = {**episode.metadata, "attempt": attempt, "noisy": noisy}
        return replace(episode, instruction=self._instruction(attempt), metadata=metadata)

    def _instruction(self, attempt: int) -> str:
        pick = self._config.instructions.pick
        if pick == "first":
            return self._instructions[0]
        draw = attempt if pick == "per_episode" else 0
        rng = generator("instruction", self._config.seed, self._task.name, draw)
        return self._instructions[int(rng.integers(len(self._instructions)))]
