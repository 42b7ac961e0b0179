"""The games of a training run and the memory of them, which can be taken up after a kill.

The emulators' states cannot be saved. So now and then, between two games, each is seeded anew: its
actions since then lead back to where it was.
"""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.agents.dqn.config import DqnCard
from rollbook.agents.dqn.memory import ExperienceMemory
from rollbook.core.episode import Array
from rollbook.core.errors import UsageError
from rollbook.core.machine import usable_memory_mb
from rollbook.core.seeding import generator
from rollbook.suites.atari.config import tenth
from rollbook.suites.atari.vector import Steps, VectorGames

STEPS_BETWEEN_SEEDS = 16_000  # over all games. Seeding one takes as long as 300 steps
_GAMES_AVERAGED = 100
_SHAPED: dict[str, Callable[[Array], Array]] = {
    "scale": tenth,
    "clip": lambda raw: raw.clip(-1, 1),
    "none": lambda raw: raw,
}


class Actor:
    """Keeps the memory, and the raw scores of the last games."""

    def __init__(self, games: VectorGames, card: DqnCard) -> None:
        self._games, self._config, self._seed = games, (config := card.config), card.seed
        first = games.reset(int(generator("games", card.seed).integers(2**30)))
        capacity = min(config.capacity, config.steps)
        if (needed := capacity * first[0].nbytes // 10**6) > usable_memory_mb():
            raise UsageError(
                f"a capacity of {capacity} takes {needed} MB, and this machine has "
                f"{usable_memory_mb()}; lower capacity or env.resize"
            )
        self.memory = ExperienceMemory(
            capacity, first, config.env.frame_stack, config.n_step, config.gamma
        )
        self.scores: deque[float] = deque(maxlen=_GAMES_AVERAGED)
        self._running, self._lives = np.zeros((2, len(first)))
        self._has_ended = np.zeros(len(first), bool)
        self._seeded_at = np.zeros(len(first), int)  # each game's turn

    def receive(self, actions: Array) -> None:
        """Wait for the step that `actions` began, and remember it."""
        steps, config, turn = self._games.receive(), self._config, self.memory.now + 1
        is_due = (turn - self._seeded_at) * len(actions) >= STEPS_BETWEEN_SEEDS
        if (chosen := self._has_ended & is_due).any():
            self._seeded_at[chosen] = turn
            steps = self._seed_anew(chosen, turn, steps)
        self._has_ended = ends = steps.terminated | steps.truncated
        stops = steps.terminated | (config.life_loss_ends_return & (steps.lives < self._lives))
        rewards = _SHAPED[config.env.reward_clip](steps.rewards)
        self.memory.add(actions, rewards, stops, ends, steps.frames)
        self._running += steps.rewards
        self.scores.extend(self._running[ends].tolist())
        self._running[ends], self._lives = 0, steps.lives

    def save(self, folder: Path) -> dict[str, Any]:
        """Write what is new in the memory, and give the rest as plain values."""
        arrays = (self._running, self._lives, self._has_ended, self._seeded_at)
        return {
            "memory": self.memory.save(folder),
            "scores": list(self.scores),
            "games": [each.tolist() for each in arrays],
        }

    def restore(self, folder: Path, notes: dict[str, Any], history: Array) -> int:
        """Undo `save`, given each turn's actions. Count the steps that had to be played again."""
        self.memory.restore(folder, notes["memory"])
        self.scores.extend(notes["scores"])
        self._running, self._lives, self._has_ended, self._seeded_at = map(np.array, notes["games"])
        turns = range(int(self._seeded_at.min()), self.memory.now + 1)
        for turn in turns:
            if turn and (chosen := self._seeded_at == turn).any():
                self._games.restart(chosen, self._seeds(turn))
            if turn < self.memory.now:
                self._games.send(history[turn])
                self._games.receive()
        return (len(turns) - 1) * len(self._seeded_at)

    def _seed_anew(self, chosen: Array, turn: int, steps: Steps) -> Steps:
        """Replace the games that this step has just started."""
        frames, lives = steps.frames.copy(), steps.lives.copy()
        frames[chosen], lives[chosen] = self._games.restart(chosen, self._seeds(turn))
        return steps._replace(frames=frames, lives=lives)

    def _seeds(self, turn: int) -> Array:
        return generator("games", self._seed, turn).integers(2**30, size=len(self._seeded_at))
