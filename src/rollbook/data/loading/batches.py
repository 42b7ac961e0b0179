"""Turn windows into a batch of tensors, within the memory budget."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import torch

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Array
from rollbook.core.errors import UsageError
from rollbook.data.formats.rlds.schema import instruction_bytes
from rollbook.data.loading.alignment import Alignment
from rollbook.data.loading.config import LoaderConfig
from rollbook.data.loading.frame_cache import FrameCache
from rollbook.data.loading.index import ACTION, REWARD, TARGET, Entry, EpisodeIndex
from rollbook.data.loading.order import POOL_RUNS, Order
from rollbook.data.loading.recycler import Recycler
from rollbook.data.loading.resize import crop_and_resize

Batch = dict[str, Any]

_BATCHES_ALIVE = 3  # the caller's last, the one that it is handed, and the one being made
_BYTES_PER_WINDOW = 160  # of the order, while it is worked out, and of the readers' indices
_BYTES_PER_EPISODE = 2000
_READER_BYTES = 32 * 10**6  # for each thread: a chunk or a record being decoded
_SIMULATOR_BYTES = 200 * 10**6  # with its renderer, for a store that draws on demand
_CACHE_SHARE = 0.9  # of what is left; the allocator keeps the rest


class BatchMaker:
    """Builds any batch, knowing nothing of the batches before it."""

    def __init__(
        self, datasets: Sequence[Dataset], episode_index: EpisodeIndex, config: LoaderConfig
    ) -> None:
        self._datasets, self._index, self._config = datasets, episode_index, config
        first = {entry.dataset: entry.episode for entry in reversed(episode_index.entries)}
        # The stored sizes, by camera and then by dataset.
        stored = [
            [
                datasets[number]
                .frames(episode, episode_index.cameras[number][index], 0, 1)
                .shape[1:3]
                for number, episode in first.items()
            ]
            for index in range(len(config.cameras))
        ]
        if config.size is None and any(len(set(sizes)) > 1 for sizes in stored):
            raise UsageError("the datasets' images differ in size; set `size`")
        self._sizes = [config.size or sizes[0] for sizes in stored]
        self._alignments = [
            Alignment(dataset, cameras, config)
            for dataset, cameras in zip(datasets, episode_index.cameras, strict=True)
        ]
        frames = config.batch_size * config.sequence_length
        self._recyclers = [Recycler(frames * math.prod(size) * 3) for size in self._sizes]
        room = self._room_for_frames()
        if drawing := [dataset for dataset in datasets if dataset.is_drawn_on_demand]:
            simulators = min(len(drawing) * config.workers, max(room // 2 // _SIMULATOR_BYTES, 1))
            room = max(room - simulators * _SIMULATOR_BYTES, 0)
            for dataset in drawing:
                dataset.keep_open = simulators
        self._cache = FrameCache(room)
        run_bytes = (config.run_length + config.reach) * sum(
            3 * max(map(math.prod, sizes)) for sizes in stored
        )
        # Reading a whole run pays only if it stays in the cache until its last window.
        runs_in_use = POOL_RUNS if config.shuffle else config.workers
        self._reads_runs = runs_in_use * run_bytes <= self._cache.capacity

    def make(self, windows: Order, crops: Array, threads: Executor | None) -> Batch:
        """Build the batch of `windows`. `crops`, (B, cameras, 2), places each crop."""
        config, count = self._config, len(windows.step)
        entries = [self._index.entries[index] for index in windows.entry]
        rows_shape, is_float = (count, config.sequence_length), config.image_dtype == "float32"
        images: list[Array] = [
            recycler.empty((*rows_shape, *size, 3))
            if is_float
            else np.empty((*rows_shape, *size, 3), np.uint8)
            for recycler, size in zip(self._recyclers, self._sizes, strict=True)
        ]
        samples = range(count if images else 0)
        list(
            (threads.map if threads else map)(
                lambda sample: self._fill_images(windows, sample, crops, images), samples
            )
        )

        past = windows.step[:, None] + np.arange(-config.reach, 1, config.stride)
        rows = past.clip(min=0)
        future = windows.step[:, None] + np.arange(config.action_chunk)
        is_real = future < np.array([[len(entry.numbers[ACTION])] for entry in entries])
        texts = [
            e.instructions[min(s, len(e.instructions) - 1)]
            for e, s in zip(entries, windows.step, strict=True)
        ]
        terminal = _pick([entry.terminal for entry in entries], rows)
        arrays = {
            "images": dict(zip(config.cameras, images, strict=True)),
            "observations": {
                key: self._aligned(
                    entries, key, _pick([e.numbers[key] for e in entries], rows), crops
                )
                for key in self._index.observations
            }
            | {key: self._maps(entries, key, rows, crops) for key in self._index.maps},
            "window_mask": past >= 0,
            "action": _ahead([entry.numbers[ACTION] for entry in entries], future, is_real),
            "action_mask": is_real,
            "terminate": np.eye(2, dtype=np.int32)[terminal.astype(int)],
            "instruction_bytes": np.stack([instruction_bytes(text) for text in texts]),
            "dataset": np.array([entry.dataset for entry in entries]),
            "episode": np.array([entry.episode for entry in entries]),
            "step": windows.step.astype(np.int64),
        }
        if config.rewards:
            arrays[REWARD] = _ahead([entry.others[REWARD] for entry in entries], future, is_real)
        if config.extras:
            arrays["extras"] = {
                k: self._aligned(entries, k, _pick([e.others[k] for e in entries], rows), crops)
                for k in config.extras
            }
        batch = _tensors(arrays) | {"instruction": texts}
        return _legacy_layout(batch) if config.layout == "legacy" else batch

    def _aligned(self, entries: Sequence[Entry], key: str, windows: Any, crops: Array) -> Any:
        """Let a field's windows follow the crop and size of their camera, if they belong to one."""
        is_changed = self._config.size or self._config.random_crop_factor
        if not is_changed or windows[0].ndim < 3:  # a map or a matrix has two axes in each step
            return windows
        aligned = [
            self._alignments[entry.dataset].follow(key, window, places)
            for entry, window, places in zip(entries, windows, crops, strict=True)
        ]
        return np.stack(aligned) if isinstance(windows, np.ndarray) else aligned

    def _maps(self, entries: Sequence[Entry], key: str, rows: Array, crops: Array) -> Array:
        """Read depth or segmentation, in a type that torch has."""
        windows = []
        for entry, some in zip(entries, rows.tolist(), strict=True):
            dataset, run = self._datasets[entry.dataset], self._config.run_length
            # Other formats read a whole episode for any row of it.
            soon = range(some[0], min(some[-1] + run, len(entry.terminal)))
            soon = soon if dataset.is_collected else range(len(entry.terminal))
            windows.append(np.stack(self._cache.get(dataset, entry.episode, key, some, soon)))
        windows = self._aligned(entries, key, windows, crops)
        if len({window.shape for window in windows}) > 1:
            raise UsageError(
                f"{key} differs in size between datasets, and a batch cannot hold both"
            )
        is_depth = self._datasets[0].features[key].kind == "depth"
        return np.array(windows, np.float32 if is_depth else np.int64)

    def _fill_images(self, windows: Order, sample: int, crops: Array, images: list[Array]) -> None:
        index, step, first, stop = (int(field[sample]) for field in windows)
        entry, config = self._index.entries[index], self._config
        rows = [max(row, 0) for row in range(step - config.reach, step + 1, config.stride)]
        soon = range(max(first - config.reach, 0), stop) if self._reads_runs else rows
        for number, camera in enumerate(self._index.cameras[entry.dataset]):
            frames = self._cache.get(
                self._datasets[entry.dataset], entry.episode, camera, rows, soon
            )
            factor = config.random_crop_factor or 1.0
            if (out := images[number][sample]).dtype == np.float32:
                crop_and_resize(frames, factor, crops[sample, number], out)
            elif factor == 1 and out.shape[1:] == frames[0].shape:
                out[:] = frames
            else:
                crop_and_resize(
                    frames, factor, crops[sample, number], exact := np.empty(out.shape, np.float32)
                )
                out[:] = np.rint(255 * exact)

    def _room_for_frames(self) -> int:
        config, entries = self._config, self._index.entries
        pixels = sum(map(math.prod, self._sizes))
        frames = _BATCHES_ALIVE * config.batch_size * config.sequence_length
        batches = frames * pixels * 3 * np.dtype(config.image_dtype).itemsize
        index = self._index.bytes + sum(
            _BYTES_PER_EPISODE + _BYTES_PER_WINDOW * len(entry.terminal) for entry in entries
        )
        readers = (config.workers + 1) * _READER_BYTES
        room = config.memory_mb * 10**6 - batches - index - readers
        if room < 0:
            raise UsageError(
                f"memory_mb is {config.memory_mb}, and the loader needs {batches / 1e6:.0f} for "
                f"batches, {index / 1e6:.0f} for the episodes' numbers and {readers / 1e6:.0f} for "
                "its threads; raise it, or lower batch_size, size or workers"
            )
        return int(room * _CACHE_SHARE)


def _pick(tables: list[Array], rows: Array) -> Array:
    """Take some rows of each table. One without a final row repeats its last."""
    picked = [
        table.take(some, axis=0, mode="clip") for table, some in zip(tables, rows, strict=True)
    ]
    if len({rows.shape for rows in picked}) > 1:
        raise UsageError("a field differs in shape between episodes, and a batch cannot hold both")
    return np.stack(picked)


def _ahead(tables: list[Array], rows: Array, is_real: Array) -> Array:
    """Take rows from each window's last step on, with zeros past the episode's end."""
    picked = _pick(tables, rows).astype(np.float32, copy=False)
    picked[~is_real] = 0
    return picked


def _tensors(arrays: dict[Any, Any]) -> Batch:
    def tensor(value: Any) -> Any:
        if isinstance(value, dict):
            return _tensors(value)
        return value.tolist() if value.dtype == object else torch.from_numpy(value)

    return {key: tensor(value) for key, value in arrays.items()}


def _legacy_layout(batch: Batch) -> Batch:
    (images,) = batch["images"].values()
    instruction = batch["instruction_bytes"][:, None].repeat(1, images.shape[1], 1)
    return {
        "train_observation": {"image": images, "natural_language_embedding": instruction},
        "action_lable": {
            "terminate_episode": batch["terminate"],
            TARGET: batch["observations"][TARGET],
        },
    }
