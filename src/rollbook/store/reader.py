"""Read a store one episode at a time."""

from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.dataset import MAX_EPISODES, Dataset, plain_name
from rollbook.core.documents import read_json
from rollbook.core.episode import Array, Episode, Frames
from rollbook.core.errors import DataError, UsageError, shorten
from rollbook.core.manifest import check_format_version
from rollbook.envs.atari.config import FRAMES_PER_SECOND, AtariConfig
from rollbook.envs.metaworld import catalogue
from rollbook.store.arrays import StoredArray, channels_last, read_observed
from rollbook.store.layout import ATARI, FORMAT_VERSION, LAYOUT_NAMES, META_TYPES, METAWORLD


class Store(Dataset):
    """The episodes of one task or game. Opening it checks that its arrays fit together."""

    format = "store"

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        check_is_store(self.path)
        self.attributes: dict[str, Any] = read_json(self.path / ".zattrs", DataError)
        check_format_version(self.attributes, FORMAT_VERSION, self.path)
        self.game = self._read_game()
        self._contents = ATARI if self.game else METAWORLD
        self._check_attributes()
        skip = self.game.max_skip if self.game else None
        self.fps = max(FRAMES_PER_SECOND // skip, 1) if skip else catalogue.STEPS_PER_SECOND
        self.task = self.attributes["env_name"]
        self.name = plain_name(self.task)
        cameras = self.attributes["cameras"]
        self.cameras = tuple(sorted(cameras, key=lambda c: cameras[c]["index"]))
        self._channels_first = self.attributes.get("image_layout") == LAYOUT_NAMES["chw"]
        self._arrays: dict[str, StoredArray] = {}
        self.meta = self._read_meta()
        self._bounds = np.concatenate([[0], self.meta["episode_ends"]])
        self.steps = int(self._bounds[-1])
        self._check_episodes()
        self._open_step_arrays()

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def _record(self, index: int) -> Episode:
        start, stop = self._bounds[index : index + 2]
        contents = self._contents
        fields: dict[str, Any] = {
            key: self._arrays[f"data/{key}"].read(start, stop) for key in contents.per_action
        }
        for key in contents.labels:
            label = self.meta[key][index]
            fields[key] = label if label.ndim else label.item()
        return Episode(
            observations={key: self._observed(key, index) for key in contents.observations},
            **fields,
            instruction=self.attributes["instructions"][self.meta["instruction"][index]],
            task=self.task,
        )

    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        frames = self._observed(camera, index, rows)
        return channels_last(frames) if self._channels_first else frames

    def _observed(self, key: str, index: int, rows: slice = slice(None)) -> Array:
        steps, final = self._arrays[f"data/{key}"], self._arrays[f"final/{key}"]
        return read_observed(steps, final, self._bounds, index, rows)

    def _read_game(self) -> AtariConfig | None:
        try:
            return AtariConfig.parse(self.attributes["game"]) if "game" in self.attributes else None
        except UsageError as error:
            raise DataError(f"{self.path}: the attribute game: {error}") from None

    def _check_attributes(self) -> None:
        found = self.attributes.get
        texts, cameras = found("instructions"), found("cameras")
        is_usable = {
            "env_name": found("env_name") in ([self.game.env_id] if self.game else catalogue.MT50),
            "instructions": isinstance(texts, list) and all(isinstance(t, str) for t in texts),
            "cameras": isinstance(cameras, dict)
            and all(
                name in self._contents.cameras
                and isinstance(camera, dict)
                and isinstance(camera.get("index"), int)
                for name, camera in cameras.items()
            ),
            "image_layout": not cameras or found("image_layout") in LAYOUT_NAMES.values(),
        }
        for name, usable in is_usable.items():
            if not usable:
                raise DataError(f"{self.path}: the attribute {name} is {shorten(found(name))}")

    def _read_meta(self) -> dict[str, Array]:
        count = StoredArray(self.path, "meta/episode_ends").shape[0]
        if not 0 < count <= MAX_EPISODES:
            raise DataError(f"{self.path} has {count} episodes; expected 1 to {MAX_EPISODES}")
        return {
            key: self._open(
                f"meta/{key}", (count, None) if key == "rand_vec" else (count,), dtype
            ).read(0, count)
            for key, dtype in META_TYPES.items()
            if key in ("episode_ends", "instruction", *self._contents.labels)
        }

    def _check_episodes(self) -> None:
        lengths, wording = np.diff(self._bounds), self.meta["instruction"]
        most = self._contents.max_steps
        faults = {
            f"meta/episode_ends gives a length outside 1 to {most}": (lengths < 1)
            | (lengths > most),
            "meta/seed is negative": self.meta["seed"] < 0,
            "meta/instruction names no instruction": (wording < 0)
            | (wording >= len(self.attributes["instructions"])),
        }
        for fault, is_affected in faults.items():
            if is_affected.any():
                raise DataError(f"{self.path}, episode {is_affected.argmax()}: {fault}")

    def _open_step_arrays(self) -> None:
        for key, row in self._contents.per_action.items():
            self._open(f"data/{key}", (self.steps, *row), np.float32)
        for key, width in self._contents.observations.items():
            self._open_observed(key, (width,), self._contents.observation_type)
        for camera in self.cameras:
            frame = (3, None, None) if self._channels_first else (None, None, 3)
            self._open_observed(camera, frame, np.uint8)

    def _open_observed(self, key: str, row: tuple[int | None, ...], dtype: type) -> None:
        steps = self._open(f"data/{key}", (self.steps, *row), dtype)
        self._open(f"final/{key}", (len(self), *steps.shape[1:]), dtype)

    def _open(self, name: str, shape: tuple[int | None, ...], dtype: type) -> StoredArray:
        """Open an array that must have this shape, where None stands for any size."""
        array = self._arrays[name] = StoredArray(self.path, name)
        fits = len(shape) == len(array.shape) and all(
            found == wanted or (wanted is None and found > 0)
            for found, wanted in zip(array.shape, shape, strict=True)
        )
        if not fits or array.dtype != dtype:
            expected = f"{np.dtype(dtype)} {shape}".replace("None", "any")
            raise DataError(
                f"{self.path}: {name} is {array.dtype} {array.shape}; expected {expected}"
            )
        return array


def check_is_store(path: Path) -> None:
    """Raise a `UsageError` if `path` is not even a zarr group."""
    if not path.exists():
        raise UsageError(f"{path} does not exist")
    if not any((path / name).exists() for name in (".zgroup", ".zattrs", "meta/episode_ends")):
        raise UsageError(
            f"{path} is not a store; name one task's .zarr folder from `rollbook collect`"
        )
