"""Let a task's scripted expert try start after start, until enough attempts have succeeded."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.collection.config import CollectConfig
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.core.progress import progress
from rollbook.core.seeding import Purpose, generator, start_seed
from rollbook.core.workers import map_in_order
from rollbook.envs.metaworld.catalogue import ACTION_WIDTH, MAX_STEPS
from rollbook.envs.metaworld.simulator import Simulator
from rollbook.store.draft import Draft
from rollbook.store.layout import FORMAT_VERSION
from rollbook.store.parts import stretches
from rollbook.store.reader import Store


def collect(
    out: Path,
    *,
    task: str,
    config: CollectConfig,
    wordings: Sequence[str],
    resume: Path,
    earlier: Path | None = None,
    parts: Sequence[Path] = (),
    workers: int = 1,
) -> dict[str, Any]:
    """Write a store of `config.episodes` successful episodes to `out`, and return its counts.

    No attempt is played that `resume`, an `earlier` store or one of the `parts` holds.
    """
    same = _still_wanted(earlier, config) if earlier else 0
    with Draft(resume, earlier=earlier, same=same) as draft:
        writer, make_demonstrator = draft.writer, partial(Demonstrator, task, config, wordings)
        attempts = int(writer.meta("attempt")[-1]) + 1 if writer.episodes else 0
        successes = int(writer.meta("success").sum())
        numbers = range(attempts, config.attempt_limit)
        with (
            closing(_attempts(make_demonstrator, numbers, parts, workers)) as episodes,
            progress(f"collect {task}", config.episodes) as advance,
        ):
            advance(successes)
            while successes < config.episodes and (episode := next(episodes, None)):
                attempts += 1
                successes += bool(episode.success)
                if episode.success or config.keep_failures:
                    writer.add(episode)
                    draft.save_if_due()
                advance(bool(episode.success))
        if successes < config.episodes:
            raise DataError(
                f"{task}: only {successes} of {attempts} attempts succeeded (a yield of "
                f"{successes / attempts:.0%}), and {config.episodes} episodes are wanted; "
                "raise max_attempts or lower the action noise"
            )
        counts = {"attempts": attempts, "successes": successes, "failures": attempts - successes}
        attributes = {
            "env_name": task,
            "dataset_version": f"rollbook_metaworld_v{FORMAT_VERSION}",
            "seed_base": config.seed,
            "action_noise": config.noise.model_dump(),
            "keep_failures": config.keep_failures,
            "cameras": {},
        }
        draft.finish(out, attributes | counts)
    return {"task": task, "episodes": writer.episodes, "steps": writer.steps, **counts}


def collect_part(
    out: Path,
    *,
    task: str,
    config: CollectConfig,
    wordings: Sequence[str],
    span: tuple[int, int],
    resume: Path,
    workers: int = 1,
) -> dict[str, Any]:
    """Write the attempts from `span[0]` up to `span[1]`, failures too, for `collect` to join."""
    make_demonstrator = partial(Demonstrator, task, config, wordings)
    with Draft(resume) as draft:
        numbers = range(*span)[draft.writer.episodes :]
        for episode in map_in_order(make_demonstrator, numbers, workers):
            draft.writer.add(episode)
            draft.save_if_due()
        draft.finish(out, {"env_name": task, "cameras": {}, "span": span})
    return {"episodes": draft.writer.episodes}


def _still_wanted(earlier: Path, config: CollectConfig) -> int:
    """Count the episodes that the new store starts with too."""
    meta = Store(earlier).meta
    before = meta["success"].cumsum() - meta["success"]
    return int(((before < config.episodes) & (meta["attempt"] < config.attempt_limit)).sum())


def _attempts(
    make_demonstrator: Callable[[], "Demonstrator"],
    numbers: range,
    parts: Sequence[Path],
    workers: int,
) -> Generator[Episode, None, None]:
    for some, stored in stretches(numbers, parts):
        yield from stored or map_in_order(make_demonstrator, some, workers)


class Demonstrator:
    """Plays any attempt of a task, knowing nothing of the attempts before it."""

    def __init__(self, task: str, config: CollectConfig, wordings: Sequence[str]) -> None:
        self._simulator = Simulator(task)
        self._config = config
        self._wordings = wordings

    def __call__(self, attempt: int) -> Episode:
        """Play until the task succeeds or the step limit is reached."""
        simulator, noise = self._simulator, self._config.noise
        seed = start_seed(Purpose.DATA, self._config.seed, simulator.task, attempt)
        # Evenly spaced, so that every prefix of the attempts has the wanted share.
        noisy = math.floor((attempt + 1) * noise.share) > math.floor(attempt * noise.share)
        jitter = generator("noise", seed)
        observations = [simulator.reset(seed)]
        actions, expert_actions, rewards = [], [], []
        for _ in range(MAX_STEPS):
            action = simulator.expert_action()
            expert_actions.append(action)
            if noisy:
                shaken = action + jitter.normal(0, noise.std, ACTION_WIDTH)
                action = shaken.clip(-1, 1).astype(np.float32)
            observation, reward, success = simulator.step(action)
            observations.append(observation)
            actions.append(action)
            rewards.append(reward)
            if success:
                break
        return Episode(
            observations={key: np.array([o[key] for o in observations]) for key in observation},
            action=np.array(actions),
            expert_action=np.array(expert_actions),
            reward=np.array(rewards, np.float32),
            success=success,
            seed=seed,
            rand_vec=simulator.rand_vec,
            attempt=attempt,
            noisy=noisy,
            task=simulator.task,
            instruction=self._instruction(attempt),
        )

    def _instruction(self, attempt: int) -> str:
        pick = self._config.instructions.pick
        if pick == "first":
            return self._wordings[0]
        draw = attempt if pick == "per_episode" else 0
        rng = generator("instruction", self._config.seed, self._simulator.task, draw)
        return self._wordings[int(rng.integers(len(self._wordings)))]
