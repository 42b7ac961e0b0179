"""Export datasets as Minari, which wants observations, actions, rewards and both endings."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.documents import write_json
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError
from rollbook.core.feature import Feature
from rollbook.data.export.episodes import EpisodeStream
from rollbook.data.formats.columns import LABELS, Column
from rollbook.data.formats.hdf5 import files
from rollbook.data.formats.minari.reader import DATA_FILE, ENDINGS, METADATA_FILE
from rollbook.data.formats.notes import is_taken, place

_VERSION = "0.5.4"  # the first whose readers can be told that pictures are no JPEGs
_OBSERVATIONS = "observations"
_LEAST_JPEG_SIDE = 32


def export_minari(episodes: EpisodeStream, out: Path, *, name: str) -> dict[str, Any]:
    """Write `out/data`, the folder that `minari.MinariDataset` takes."""
    episodes.needs_equal_endings = True
    if "action" not in episodes.features:
        raise DataError("Minari needs actions, and there are none; name them with `fields`")
    layout, folder = _Layout(episodes), out / "data"
    if not episodes.has_final:
        episodes.warn("Minari wants an observation after the last action, so the last is repeated")
    if "rewards" in layout.derived:
        episodes.warn("Minari wants rewards, and there are none, so they are zeros")
    whole = episodes.episode_columns("instruction", "task", *["split"] * episodes.has_splits)
    free = {*LABELS, "id", "total_steps"} - {each.name for each in whole if each.role == "label"}
    whole = place(whole, lambda each: each.name, free)
    folder.mkdir()
    with files.open_file(folder / DATA_FILE, "w") as file:
        count = total = 0
        for episode in episodes:
            about = {each.key: each.of(episode) for each in whole}
            about |= {"id": np.array(count), "total_steps": np.array(len(episode))}
            group = file.create_group(f"episode_{count}")
            files.write(group, layout.arrays(episode), about)
            for key in {_OBSERVATIONS, "infos"} - set(group):
                group.create_group(key)
            count, total = count + 1, total + len(episode)
            del episode
    is_minari = all(each.format == "minari" for each in episodes.datasets)
    stated = episodes.merge.metadata.items()
    metadata = {k: v for k, v in stated if is_minari and isinstance(v, str | list)} | {
        "dataset_id": f"{name}-v0",
        "minari_version": _VERSION,
        "data_format": "hdf5",
        "total_episodes": count,
        "total_steps": total,
        "jpeg_encoding": layout.copies_images,
        "observation_space": json.dumps(layout.observation_space()),
        "action_space": json.dumps(layout.action_space()),
    }
    write_json(folder / METADATA_FILE, metadata)
    episodes.notes(layout.steps, whole, layout.derived).write(folder)
    episodes.statistics.write(folder)
    return {"name": name}


class _Layout:
    def __init__(self, episodes: EpisodeStream) -> None:
        self._episodes, columns = episodes, episodes.step_columns(with_instruction=True)
        observed = [each for each in columns if each.role in ("observation", "camera")]
        self._is_box = [each.name for each in observed] == ["state"]
        self.steps = place(columns, self._key_of)
        self.derived = [key for key in ("rewards", *ENDINGS) if not is_taken(key, self.steps)]
        # Minari takes either all fields of a picture's type and size for JPEGs, or none.
        pictures = [each for each in observed if _is_picture(each.feature)]
        encodings = {each.role == "camera" and episodes.encoding(each.name) for each in pictures}
        self.copies_images = encodings == {"images"}
        self._action = action = episodes.features["action"]
        is_game = all("game" in getattr(each, "attributes", ()) for each in episodes.datasets)
        self._is_discrete = is_game or (
            action.dtype.kind in "iu" and action.shape == (1,) and bool(action.low)
        )
        self._highest = 0

    def arrays(self, episode: Episode) -> dict[str, Array | list[bytes]]:
        arrays: dict[str, Any] = {each.key: each.of(episode) for each in self.steps}
        for each in (each for each in self.steps if each.role in ("observation", "camera")):
            rows = arrays[each.key]
            if self.copies_images and _is_picture(each.feature):
                rows = self._episodes.images(each.name, episode)
            if not episode.has_final:
                rows = (
                    rows + rows[-1:]
                    if isinstance(rows, list)
                    else np.concatenate([rows, rows[-1:]])
                )
            arrays[each.key] = rows
        if self._is_discrete:
            choices = episode.action[:, 0]
            arrays["actions"] = choices.astype(np.int64) if choices.dtype.kind == "f" else choices
            self._highest = max(self._highest, int(choices.max()))
        is_last = np.arange(len(episode)) == len(episode) - 1
        ended = episode.terminal[-len(episode) :] & episode.is_ending_known
        derived = {
            "rewards": np.zeros(len(episode)),
            ENDINGS[0]: ended,
            ENDINGS[1]: is_last & ~ended,
        }
        return arrays | {key: derived[key] for key in self.derived}

    def action_space(self) -> dict[str, Any]:
        if not self._is_discrete:
            return _box(self._action)
        low, high = (self._action.low or (0,))[0], (self._action.high or (self._highest,))[0]
        return {"type": "Discrete", "dtype": "int64", "start": int(low), "n": int(high - low) + 1}

    def observation_space(self) -> dict[str, Any]:
        root: dict[str, Any] = {"type": "Dict", "subspaces": {}}
        for each in (each for each in self.steps if each.role in ("observation", "camera")):
            if self._is_box:
                return _box(each.feature)
            *groups, leaf = each.key.split("/")[1:]
            space = root
            for group in groups:
                space = space["subspaces"].setdefault(group, {"type": "Dict", "subspaces": {}})
            space["subspaces"][leaf] = _box(each.feature)
        return root

    def _key_of(self, column: Column) -> str:
        if column.role in ("observation", "camera"):
            return _OBSERVATIONS if self._is_box else f"{_OBSERVATIONS}/{column.name}"
        if column.role in ("action", "reward"):
            return f"{column.name}s"
        is_per_action = column.is_per_action or not self._episodes.has_final
        if column.name in ENDINGS and str(column.feature) == "bool ()" and is_per_action:
            return column.name
        return f"infos/{column.name.removeprefix('infos/')}"


def _is_picture(feature: Feature) -> bool:
    is_shaped = len(feature.shape) >= 2 and feature.shape[2:] in ((), (3,))
    return feature.dtype == np.uint8 and is_shaped and min(feature.shape[:2]) >= _LEAST_JPEG_SIDE


def _box(feature: Feature) -> dict[str, Any]:
    kind, dtype = feature.dtype.kind, feature.dtype
    widest = (
        (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if kind in "iu"
        else (0, 1)
        if kind == "b"
        else (-np.inf, np.inf)
    )
    low, high = (
        np.reshape(stated, feature.shape)
        if kind == "f" and stated and len(stated) == np.prod(feature.shape)
        else np.full(feature.shape, end)
        for stated, end in zip((feature.low, feature.high), widest, strict=True)
    )
    return {
        "type": "Box",
        "dtype": dtype.name,
        "shape": list(feature.shape),
        "low": low.tolist(),
        "high": high.tolist(),
    }
