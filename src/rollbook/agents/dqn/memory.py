"""The experience memory: a ring of single frames for each game, from which stacks are gathered."""

from pathlib import Path
from typing import NamedTuple

import numcodecs
import numpy as np
from safetensors import numpy as safetensors

from rollbook.artifacts.staging import replacing
from rollbook.core.episode import Array, Floats, Frames

_COMPRESSOR = numcodecs.Zstd(level=1)


class Transitions(NamedTuple):
    """Each field is (B, ...). The target is `returns + discounts * value(next_stacks)`."""

    stacks: Frames
    actions: Array
    returns: Floats
    discounts: Floats
    next_stacks: Frames


class ExperienceMemory:
    """Row t holds each game's frame at time t, and the action that was taken on it.

    An episode's last frame has a row of its own, so that a truncated one has something to
    bootstrap from. Its action only resets the game, and is never sampled.
    """

    def __init__(self, capacity: int, first: Frames, stack: int, n_step: int, gamma: float) -> None:
        self._rows = -(-capacity // len(first)) + stack + n_step
        self._stack, self._n_step, self._gamma = stack, n_step, gamma
        shape = (self._rows, len(first))
        self._frames = np.zeros((*shape, *first.shape[1:]), np.uint8)
        self._frames[0] = first
        self._age = np.zeros(shape, np.uint8)  # earlier frames of its episode, up to stack - 1
        self._is_last = np.zeros(shape, np.bool_)
        self._actions = np.zeros(shape, np.uint8)
        self._rewards = np.zeros(shape, np.float32)
        self._stops = np.zeros(shape, np.bool_)
        self.now = 0
        self._saved: list[list[int]] = []  # the first and the last time of each file

    @property
    def nbytes(self) -> int:
        """The memory that it takes once it is full."""
        return sum(each.nbytes for each in self._arrays().values())

    @property
    def times(self) -> range:
        """The times whose whole stack is still held, and whose n steps have happened."""
        oldest = self.now + self._stack - self._rows if self.now >= self._rows else 0
        return range(oldest, self.now - self._n_step + 1)

    def add(
        self, actions: Array, rewards: Array, stops: Array, ends: Array, frames: Frames
    ) -> None:
        """Record a step. No value follows one that `stops`; `ends` marks a game's last frame."""
        row, after = self.now % self._rows, (self.now + 1) % self._rows
        self._actions[row], self._rewards[row], self._stops[row] = actions, rewards, stops
        self._frames[after], self._is_last[after] = frames, ends
        older = np.minimum(self._age[row] + 1, self._stack - 1)
        self._age[after] = np.where(self._is_last[row], 0, older)
        self.now += 1

    def save(self, folder: Path) -> list[list[int]]:
        """Write the rows since the last call as a file. List the files that hold the memory."""
        # Those that the last list needs must stay, until this one is safe in its place.
        for path in set(folder.glob("memory-*")) - {_file(folder, *each) for each in self._saved}:
            path.unlink()
        oldest = max(self.now - self._rows + 1, 0)
        first = max(self._saved[-1][1] if self._saved else 0, oldest)
        rows = np.arange(first, self.now + 1) % self._rows
        plain = safetensors.save({name: each[rows] for name, each in self._arrays().items()})
        with replacing(_file(folder, first, self.now)) as file:
            file.write(_COMPRESSOR.encode(plain))
        self._saved = [*(each for each in self._saved if each[1] >= oldest), [first, self.now]]
        return self._saved

    def restore(self, folder: Path, files: list[list[int]]) -> None:
        """Undo `save`."""
        for first, last in files:
            stored = safetensors.load(_COMPRESSOR.decode(_file(folder, first, last).read_bytes()))
            for name, array in self._arrays().items():
                array[np.arange(first, last + 1) % self._rows] = stored[name]
        self._saved, self.now = files, files[-1][1]

    def _arrays(self) -> dict[str, Array]:
        return {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}

    def newest(self) -> Frames:
        """Give the stack that each game shows now."""
        games = np.arange(self._frames.shape[1])
        return self._stacks(np.full_like(games, self.now), games)

    def sample(self, rng: np.random.Generator, count: int) -> Transitions:
        """Draw uniformly from the steps that are held."""
        times, games = np.empty(count, np.int64), np.empty(count, np.int64)
        wanted = np.arange(count)
        while len(wanted):
            times[wanted] = rng.integers(self.times.start, self.times.stop, len(wanted))
            games[wanted] = rng.integers(self._frames.shape[1], size=len(wanted))
            wanted = np.flatnonzero(self._is_last[times % self._rows, games])
        return self.transitions(times, games)

    def transitions(self, times: Array, games: Array) -> Transitions:
        """Follow each step for n steps, or to where its return or its episode ends."""
        ahead = np.arange(self._n_step)
        rows, columns = (times[:, None] + ahead) % self._rows, games[:, None]
        is_cut = self._stops[rows, columns] | self._is_last[(rows + 1) % self._rows, columns]
        is_cut[:, -1] = True
        lengths = is_cut.argmax(axis=1) + 1
        weights = self._gamma**ahead * (ahead < lengths[:, None])
        goes_on = ~self._stops[(times + lengths - 1) % self._rows, games]
        return Transitions(
            self._stacks(times, games),
            self._actions[rows[:, 0], games].astype(np.int64),
            (self._rewards[rows, columns] * weights).sum(axis=1).astype(np.float32),
            (self._gamma**lengths * goes_on).astype(np.float32),
            self._stacks(times + lengths, games),
        )

    def _stacks(self, times: Array, games: Array) -> Frames:
        """An episode's first frame stands in for those before it, as in `make_env`."""
        back = np.minimum(np.arange(self._stack)[::-1], self._age[times % self._rows, games, None])
        stacks: Frames = self._frames[(times[:, None] - back) % self._rows, games[:, None]]
        return stacks


def _file(folder: Path, first: int, last: int) -> Path:
    return folder / f"memory-{first}-{last}.zst"
