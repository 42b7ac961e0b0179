"""Play a policy through full Atari games: all lives, raw score."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import DataError, shorten
from rollbook.core.policy import Policy
from rollbook.core.progress import progress
from rollbook.core.seeding import Purpose, generator, start_seed
from rollbook.core.workers import map_in_order
from rollbook.envs.atari.config import MAX_FRAMES, AtariConfig
from rollbook.envs.atari.environment import build_env
from rollbook.evaluation.config import EvaluateConfig

_EPSILON = 0.01


class Game(NamedTuple):
    """One game. Its seed and actions lead to it again."""

    episode: int
    seed: int
    score: float
    actions: Array  # (steps,)


def play_games(
    make_policy: Callable[[], Policy],
    env: AtariConfig,
    config: EvaluateConfig,
    purpose: Purpose = Purpose.TEST,
    max_steps: int = MAX_FRAMES,
    workers: int = 1,
) -> list[Game]:
    """Play `config.episodes` games. They form the same batches for any number of workers."""
    make_player = partial(_Player, make_policy, env, config, purpose, max_steps)
    games = []
    with progress("play", config.episodes) as advance:
        for played in map_in_order(make_player, config.batches, min(workers, len(config.batches))):
            games += played
            advance(len(played))
    return games


class _Player:
    def __init__(
        self,
        make_policy: Callable[[], Policy],
        env: AtariConfig,
        config: EvaluateConfig,
        purpose: Purpose,
        max_steps: int,
    ) -> None:
        self._policy, self._game, self._max_steps = make_policy(), env.env_id, max_steps
        self._envs: list[Any] = [build_env(env) for _ in config.batches[0]]
        self._seed_of = partial(start_seed, purpose, config.seed, env.env_id)
        self._epsilon = _EPSILON if config.epsilon is None else config.epsilon

    def __call__(self, batch: range) -> list[Game]:
        seeds, rows = list(map(self._seed_of, batch)), range(len(batch))
        chances = [generator("epsilon", seed) for seed in seeds]
        latest = [self._envs[row].reset(seed=seeds[row])[0] for row in rows]
        taken: list[list[int]] = [[] for _ in rows]
        scores, running, choices = [0.0 for _ in rows], list(rows), self._envs[0].action_space.n
        self._policy.reset(self._game)
        while running:
            wanted = np.asarray(self._policy.act({"frames": np.array(latest)}))
            if wanted.shape != (len(rows),) or not np.isin(wanted, range(choices)).all():
                raise DataError(
                    f"{self._game}: the policy gave {shorten(wanted.tolist())}; "
                    f"expected {len(rows)} actions from 0 to {choices - 1}"
                )
            for row in running.copy():
                is_random = chances[row].random() < self._epsilon
                taken[row].append(int(chances[row].integers(choices) if is_random else wanted[row]))
                latest[row], _, terminated, truncated, info = self._envs[row].step(taken[row][-1])
                scores[row] = info["score"]
                if terminated or truncated or len(taken[row]) == self._max_steps:
                    running.remove(row)
        return [Game(batch[row], seeds[row], scores[row], np.array(taken[row])) for row in rows]
