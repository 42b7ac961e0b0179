"""Drawn schemas and episodes, through every pair of formats and back."""

import itertools
import zlib

import numpy as np
import pytest

import rollbook
from rollbook.core.dataset import EpisodeList
from tests.comparing import FORMATS, assert_kept, convert

NAMES = [
    *("state", "arm.joints", "Gelenk ä", "力", "left/grip", "a b", "State", "image", "index"),
    *("discount", "is_first", "task_index", "dones", "rewards", "obs", "episode_ends", "success"),
    *(".hidden", "x" * 300, "language_instruction", "timestamp_ns", "next.done", "has_final"),
]
TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
SHAPES = [(), (1,), (3,), (2, 3), (3, 8, 8), (1, 1)]
TEXTS = ["open it", "öffne die Tür", "", 'a,b\n"c"', " lift ", "持ち上げる" * 60]


class Drawer:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def numbers(self, dtype, shape):
        """Values from the whole range of a type."""
        if (dtype := np.dtype(dtype)).kind == "f":
            return (self.rng.standard_normal(shape) * 100).astype(dtype)
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return self.rng.integers(low, high, shape, dtype, endpoint=True)

    def texts(self, count):
        return np.array([self.pick(TEXTS) for _ in range(count)], object)

    def frames(self, count, size):
        ramp = np.add.outer(np.arange(count) * 9, np.add.outer(*map(np.arange, size)))
        return (ramp[..., None] + self.rng.integers(100, size=3)).astype(np.uint8)

    def dataset(self):
        pick, names = self.pick, iter(self.rng.permutation(NAMES).tolist())

        def some(most):
            count = self.rng.integers(most + 1)
            return {next(names): (pick(TYPES), pick(SHAPES)) for _ in range(count)}

        observed, extras, about = some(3), some(2), some(2)
        cameras = {next(names): pick([(16, 24), (33, 35)]) for _ in range(pick([0, 0, 1, 2]))}
        note, action = next(names), (pick(TYPES[:-1]), pick([(1,), (4,), (2, 3)]))
        reward = pick([None, ("f4", ()), ("f8", ()), ("f4", (3,))])
        has_final, has_notes, changes, has_splits, is_labelled = self.rng.random(5) < 0.5
        has_final &= bool(observed or cameras)
        fps, episodes = pick([None, 30, 12.5]), []
        for number in range(pick([1, 2, 4])):
            steps = pick([1, 2, 5])
            rows = steps + int(has_final)
            said = self.texts(rows).tolist() if changes else [pick(TEXTS)]
            labels = {"success": pick([True, False]), "seed": pick([0, 2**62, None])}
            labels |= {"truncated": pick([True, False]), "task": pick(["a", "b c"])}
            values = {k: self.numbers(t, (1, *s))[0] for k, (t, s) in about.items()}
            values = {k: v if v.ndim else v.item() for k, v in values.items()}
            episode = rollbook.Episode(
                {k: self.numbers(t, (rows, *s)) for k, (t, s) in observed.items()},
                self.numbers(action[0], (steps, *action[1])),
                {name: self.frames(rows, size) for name, size in cameras.items()},
                has_final=bool(has_final),
                instruction=next(filter(None, said), ""),
                instructions=said if changes else None,
                reward=reward and self.numbers(reward[0], (steps, *reward[1])),
                extras={k: self.numbers(t, (steps, *s)) for k, (t, s) in extras.items()}
                | ({note: self.texts(steps)} if has_notes else {}),
                metadata=values | ({"only first": pick(TEXTS)} if not number else {}),
                fps=fps,
                split=pick(["train", "val", "held out"]) if has_splits else None,
                **(labels if is_labelled else {}),
            )
            episodes.append(episode)
        return EpisodeList(episodes)


def go_and_return(seed, first, second, folder):
    source = Drawer(seed).dataset()
    has_final = source.episode(0).has_final
    manifest = rollbook.write_dataset(source.episodes(), folder / "start", first)
    copy, left_out = rollbook.open_dataset(folder / "start"), list(manifest.summary["left_out"])
    lossless = not {first, second} & {"rlds", "lerobot"}
    assert_kept(source, copy)
    for format in (second, first):
        copy, lost = convert(copy.path, folder, format)
        left_out += lost
        assert_kept(source, copy, lossless=lossless)
        assert copy.episode(0).has_final == (has_final and not left_out)
    assert left_out == ["the final observation"] * (has_final and "lerobot" in (first, second))


@pytest.mark.parametrize(("first", "second"), list(itertools.product(FORMATS, repeat=2)))
@pytest.mark.parametrize("draw", range(2))
@pytest.mark.slow
def test_each_value_returns_or_its_loss_was_named(first, second, draw, tmp_path):
    go_and_return(zlib.crc32(f"{first} {second} {draw}".encode()), first, second, tmp_path)
