"""Read a store one episode at a time."""

import dataclasses
import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.artifacts.manifest import check_format_version
from rollbook.core.dataset import MAX_EPISODES, Dataset
from rollbook.core.episode import INITIAL_STATE, VISITS_STATES, Array, Episode, Frames
from rollbook.core.errors import DataError, UsageError, shorten
from rollbook.core.feature import PER_ACTION, TEXT, Feature, cameras_in, observed
from rollbook.core.lazy import fits_one_piece, lazy_rows
from rollbook.core.names import plain_name
from rollbook.core.provenance import PROVENANCE_KEY, Provenance
from rollbook.core.registry import TASKS, resolve
from rollbook.core.task import MAX_STEPS
from rollbook.core.task_lookup import DRAW_AGAIN
from rollbook.data.formats.kinds import channels_last
from rollbook.data.formats.store import layout
from rollbook.data.formats.store.arrays import Rows, StoredArray, read_observed
from rollbook.data.formats.store.jpegs import JpegArray
from rollbook.data.images import decode_images

_ARRAY_NAME = re.compile(r"\w[\w.-]*", re.ASCII)

_LABEL_NAME = re.compile(layout.LABEL_NAME, re.ASCII)


class Store(Dataset):
    """The collected episodes of one task or game. Opening it checks that its arrays fit together.

    Args:
        path: The store's `.zarr` folder.

    """

    format = "store"
    is_collected = True

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        _check_is_store(self.path)
        self.attributes: dict[str, Any] = layout.read_attributes(self.path)
        check_format_version(self.attributes, layout.NEWEST_VERSION, self.path)
        stated, labels = self._check_attributes()
        self.task = self.attributes["env_name"]
        self.name = plain_name(self.task)
        task = TASKS.find(self.task)
        # The options that its simulator was made with. Only games have any.
        self.task_options: Any = self.attributes.get("game", {})
        self.fps = self.attributes.get("fps") or (task and task.fps) or self._game_fps()
        # The pictures that the task itself observes, as against those that `render` drew.
        self.observed_cameras = cameras_in(stated)
        self._channels_first = self.attributes.get("image_layout") == layout.LAYOUT_NAMES["chw"]
        self._arrays: dict[str, Rows] = {}
        # How the fields that `render` drew are kept, and those that are not kept as plain arrays.
        self.frames_kept: str = self.attributes.get("frames", "lossless")
        self.is_drawn_on_demand = self.frames_kept == "on_demand"
        self._drawn = self._drawn_fields()
        self.drawn_shapes = {name: feature.shape for name, feature in self._drawn.items()}
        self.meta = self._read_meta(labels)
        self._labels = labels
        self._texts = self._open_texts()  # read on use, since each may be a model's XML
        self.keeps_origins = PROVENANCE_KEY in self._texts
        if splits := self._texts.pop(layout.SPLIT, None):
            self.splits = splits.whole().tolist()
        self._bounds = np.concatenate([[0], self.meta["episode_ends"]])
        self.steps = int(self._bounds[-1])
        self._check_episodes(task.max_steps if task else MAX_STEPS)
        cameras = self.attributes["cameras"]
        features = {name: feature for name, feature in stated.items() if feature.kind != "image"}
        for name in sorted(cameras, key=lambda camera: cameras[camera]["index"]):
            features[name] = stated.get(name) or Feature.image(name, -1, -1)
        self.features = {
            name: self._open_field(name, feature) for name, feature in features.items()
        }
        self.features |= {"instruction": TEXT}

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def _record(self, index: int) -> Episode:
        return self._episode_with(index, observed(self.features))

    def _episode_with(self, index: int, keys: Iterable[str]) -> Episode:
        start, stop = self._bounds[index : index + 2]
        fields: dict[str, Any] = {
            key: self._arrays[f"data/{key}"].read(start, stop)
            for key in PER_ACTION
            if key in self.features
        }
        rows = ((key, self.meta[key][index]) for key in self._labels)
        metadata = {key: row if row.ndim else row.item() for key, row in rows}
        metadata |= {key: texts.read(index, index + 1)[0] for key, texts in self._texts.items()}
        origin, where = metadata.pop(PROVENANCE_KEY, None), f"{self.path}, episode {index}"
        extras = (key for key, feature in self.features.items() if feature.is_extra)
        return Episode(
            observations={key: self._all_rows(key, index) for key in keys},
            extras={key: self._all_rows(key, index) for key in extras},
            provenance=None if origin is None else Provenance.from_text(origin, where),
            split=self.splits[index] if self.splits else None,
            **fields,
            **{key: metadata.pop(key, None) for key in layout.LABEL_TYPES},
            instruction=self.attributes["instructions"][self.meta["instruction"][index]],
            task=self.task,
            metadata=metadata,
        )

    def _all_rows(self, key: str, index: int) -> Array:
        """Give an observation's rows. Long depth and the like are read lazily."""
        feature = self.features[key]
        shape = (len(self._all_steps(index)), *feature.shape)
        if not feature.is_drawn or fits_one_piece(shape, feature.dtype):
            return self._observed(key, index)
        where = f"{self.path}, episode {index}, {key}"
        return lazy_rows(functools.partial(self.rows, index, key), shape, feature.dtype, where)

    def _frames(self, index: int, camera: str, rows: slice) -> Frames:
        if camera not in self._drawn:
            frames = self._observed(camera, index, rows)
            return channels_last(frames) if self._channels_first else frames
        where, shape = f"{self.path}, episode {index}, {camera}", self._drawn[camera].shape
        if self.frames_kept == "video":
            frames = self._decode_video(index, camera, rows)
        elif self.frames_kept == "jpeg":
            frames = decode_images(self.images(index, camera, rows), where)
        else:
            frames = self._observed(camera, index, rows)
        if frames.shape[1:] != shape:
            raise DataError(f"{where}: the frames are {frames.shape[1:]}, not {shape}")
        return frames

    def _decode_video(self, index: int, camera: str, rows: slice) -> Frames:
        from rollbook.data.formats.videos import read_video

        times = np.array(self._all_steps(index)[rows]) / self._video_fps
        return read_video(self._video(index, camera), times, self._video_fps)

    def encoding(self, camera: str) -> str | None:
        """Name the compression of a camera whose JPEG files or videos an export can copy."""
        if camera not in self._drawn:
            return None
        return {"jpeg": "images", "video": layout.VIDEO_ENCODING}.get(self.frames_kept)

    def stored_pictures(self, index: int, camera: str) -> object:
        """Name the bytes that a camera's frames are kept as."""
        steps, final = self._arrays[f"data/{camera}"], self._arrays[f"final/{camera}"]
        start, stop = map(int, self._bounds[index : index + 2])
        if camera not in self._drawn and isinstance(steps, StoredArray):
            chunks = steps.stored_as(start, stop, self.file_digests)
            last = final.read(index, index + 1)
            return [chunks or self.frames(index, camera), last, self._channels_first]
        kept: list[object] = [self.frames_kept, self.stored(camera, index)]
        if self.frames_kept == "video":
            kept.append(self.file_digests.of(self._video(index, camera)))
        return kept

    def _video(self, index: int, camera: str) -> Path:
        if not (path := layout.video_path(self.path, camera, index)).exists():
            raise DataError(f"the video {path} is missing")
        return path

    def clip(self, index: int, camera: str) -> Any:
        """Give an episode's video, as a `Clip`. Its last frame is the final observation."""
        from rollbook.data.formats.videos import Clip

        return Clip(self._video(index, camera), 0, None)

    def prove_video(self, index: int, camera: str) -> tuple[list[int], list[int]]:
        """Hold a video against what was drawn. List its blank frames, and those that changed."""
        from rollbook.data.formats.store.videos import prove_video

        path, (height, width, _) = self._video(index, camera), self._drawn[camera].shape
        return prove_video(path, (height, width), self._video_fps, self.stored(camera, index))

    def video_info(self, camera: str) -> dict[str, Any]:
        """Describe a camera's videos, as LeRobot's `info.json` does."""
        from rollbook.data.formats.mp4 import video_info

        height, width, _ = self._drawn[camera].shape
        return video_info((height, width), self._video_fps)

    @property
    def _video_fps(self) -> float:
        return self.fps or layout.VIDEO_FPS_IF_UNKNOWN

    def _all_steps(self, index: int) -> range:
        return range(int(self._bounds[index + 1] - self._bounds[index]) + 1)

    def images(self, index: int, camera: str, rows: slice = slice(None)) -> list[bytes]:
        """Give some `rows` of an episode's JPEG files, as they are stored."""
        return list(self.stored(camera, index, rows))

    def episode_without_images(self, index: int) -> Episode:
        """Read an episode without anything that `render` drew."""
        return self._episode_with(
            index, [k for k, feature in observed(self.features).items() if not feature.is_drawn]
        )

    def stored(self, key: str, index: int, rows: slice = slice(None)) -> Array:
        """Read a field's rows as they are kept: numbers, JPEG files, digests or summaries."""
        steps, final = self._arrays[f"data/{key}"], self._arrays[f"final/{key}"]
        return read_observed(steps, final, self._bounds, index, rows)

    def rows(self, index: int, name: str, start: int, stop: int) -> Array:
        """Read rows `start:stop` of the camera or observation `name` in episode `index`."""
        if name in self.cameras:
            return self.frames(index, name, start, stop)
        return self._observed(name, index, slice(start, stop))

    def _observed(self, key: str, index: int, rows: slice = slice(None)) -> Array:
        if self.is_drawn_on_demand and key in self._drawn:
            drawn: Array = resolve(DRAW_AGAIN)(self, index, key, self._all_steps(index)[rows])
            return drawn
        return self.stored(key, index, rows)

    def _drawn_fields(self) -> dict[str, Feature]:
        if self.frames_kept == "lossless":
            return {}
        fields = layout.stated_schema({"features": self.attributes.get("drawn")})
        is_known = self.frames_kept in ("jpeg", *layout.STAND_INS)
        if not (is_known and fields and _are_names(fields)):
            raise DataError(
                f"{self.path}: the attributes frames and drawn do not say how frames are kept"
            )
        return fields

    def _game_fps(self) -> int | None:
        """Give the rate of a recorded game that does not state it. The console has 60 frames."""
        skip = self.task_options.get("max_skip") if isinstance(self.task_options, dict) else None
        return max(60 // skip, 1) if isinstance(skip, int) and skip else None

    def _check_attributes(self) -> tuple[dict[str, Feature], list[str]]:
        """Check the root attributes, and give the features and labels that they imply."""
        found = self.attributes.get
        implied = None if "features" in self.attributes else layout.implied_schema(self.attributes)
        features, labels = implied or (layout.stated_schema(self.attributes), found("labels"))
        texts, cameras = found("instructions"), found("cameras")
        is_usable = {
            "env_name": isinstance(found("env_name"), str) and (implied or found("features")),
            "features": features and {"action", "reward"} <= set(features) and _are_names(features),
            "labels": isinstance(labels, list)
            and any(start in labels for start in ("seed", INITIAL_STATE, VISITS_STATES))
            and _are_names(labels, _LABEL_NAME),
            "texts": isinstance(found("texts", []), list)
            and _are_names(found("texts", []), _LABEL_NAME),
            "fps": isinstance(found("fps", 1), int) and found("fps", 1) in range(1, 10**6),
            "instructions": isinstance(texts, list) and all(isinstance(t, str) for t in texts),
            "cameras": isinstance(cameras, dict)
            and _are_names(cameras)
            and all(
                isinstance(c, dict) and isinstance(c.get("index"), int) for c in cameras.values()
            ),
            "image_layout": not cameras or found("image_layout") in layout.LAYOUT_NAMES.values(),
        }
        for name, usable in is_usable.items():
            if not usable:
                raise DataError(f"{self.path}: the attribute {name} is {shorten(found(name))}")
        return features or {}, labels or []

    def _read_meta(self, labels: list[str]) -> dict[str, Array]:
        count = StoredArray(self.path, "meta/episode_ends").shape[0]
        if not 0 < count <= MAX_EPISODES:
            raise DataError(f"{self.path} has {count} episodes; expected 1 to {MAX_EPISODES}")
        types = {"episode_ends": np.int64, "instruction": np.int64, **layout.LABEL_TYPES}
        meta = {}
        for key in ("episode_ends", "instruction", *labels):
            array = StoredArray(self.path, f"meta/{key}")
            row = () if key in types else array.shape[1:]
            meta[key] = self._checked(array, (count, *row), types.get(key, array.dtype)).read(
                0, count
            )
        return meta

    def _open_texts(self) -> dict[str, StoredArray]:
        shape, names = self.meta["episode_ends"].shape, self.attributes.get("texts", ())
        return {
            name: self._checked(StoredArray(self.path, f"meta/{name}"), shape, object)
            for name in names
        }

    def _check_episodes(self, most: int) -> None:
        lengths, text = np.diff(self._bounds), self.meta["instruction"]
        faults = {
            f"meta/episode_ends gives a length outside 1 to {most}": (lengths < 1)
            | (lengths > most),
            "meta/seed is negative": self.meta.get("seed", np.zeros(1)) < 0,
            "meta/instruction names no instruction": (text < 0)
            | (text >= len(self.attributes["instructions"])),
        }
        for fault, is_affected in faults.items():
            if is_affected.any():
                raise DataError(f"{self.path}, episode {is_affected.argmax()}: {fault}")

    def _open_field(self, name: str, feature: Feature) -> Feature:
        """Open a field's arrays, and give its feature with every size filled in."""
        if name in self._drawn:
            for group, count in {"data": self.steps, "final": len(self)}.items():
                self._arrays[f"{group}/{name}"] = self._open_drawn(f"{group}/{name}", count)
            return self._drawn[name]
        turn = int(feature.kind == "image" and self._channels_first)
        row = np.roll(feature.shape, turn).tolist()
        for group, count in {"data": self.steps, "final": len(self)}.items():
            if group == "data" or name not in PER_ACTION:
                array = self._arrays[f"{group}/{name}"] = StoredArray(self.path, f"{group}/{name}")
                row = self._checked(array, (count, *row), feature.dtype).shape[1:]
        return dataclasses.replace(feature, shape=np.roll(row, -turn).tolist())

    def _open_drawn(self, name: str, count: int) -> Rows:
        """Open a drawn field's JPEG files, or the array that stands in for its pictures."""
        if self.frames_kept == "jpeg":
            return JpegArray(self.path, name, count)
        array = StoredArray(self.path, name + layout.STAND_INS[self.frames_kept])
        width = layout.DIGEST_BYTES if self.is_drawn_on_demand else -1
        return self._checked(array, (count, width), np.uint8)

    def _checked(self, array: StoredArray, shape: tuple[int, ...], dtype: Any) -> StoredArray:
        """Refuse an array without this shape, in which -1 stands for any size."""
        fits = len(shape) == len(array.shape) and all(
            found > 0 and wanted in (found, -1)
            for found, wanted in zip(array.shape, shape, strict=True)
        )
        if not fits or array.dtype != dtype:
            expected = f"{np.dtype(dtype)} {shape}".replace("-1", "any")
            raise DataError(
                f"{self.path}: {array.name} is {array.dtype} {array.shape}; expected {expected}"
            )
        return array


def _check_is_store(path: Path) -> None:
    """Raise a `UsageError` if `path` is not even a zarr group."""
    if not path.exists():
        raise UsageError(f"{path} does not exist")
    if not any((path / name).exists() for name in (".zgroup", ".zattrs", "meta/episode_ends")):
        raise UsageError(
            f"{path} is not a store; name one task's .zarr folder from `rollbook collect`"
        )


def _are_names(names: Any, pattern: re.Pattern[str] = _ARRAY_NAME) -> bool:
    """Tell whether all names are plain, so that a store cannot name files outside itself."""
    return all(isinstance(name, str) and pattern.fullmatch(name) for name in names)
