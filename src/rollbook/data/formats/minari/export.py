"""Export datasets as Minari, which wants observations, actions, rewards and both endings."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.documents import write_json
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError
from rollbook.core.feature import Feature
from rollbook.core.lazy import concatenate
from rollbook.data.formats.columns import Column
from rollbook.data.formats.hdf5.opening import new_file
from rollbook.data.formats.hdf5.writing import EpisodeWriter
from rollbook.data.formats.minari.declaration import DATA_FILE, METADATA_FILE
from rollbook.data.formats.minari.kept_spaces import kept_actions, kept_observations
from rollbook.data.formats.minari.layouts import ENDINGS
from rollbook.data.formats.minari.spaces import OBSERVATIONS, leaves, shape_of, space_of
from rollbook.data.formats.notes import is_taken, place
from rollbook.data.formats.stream import EpisodeStream

_VERSION = "0.5.4"  # the first whose readers can be told that pictures are no JPEGs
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
    whole = episodes.episode_columns(
        "instruction", "task", with_split=episodes.has_splits, reserved=["id", "total_steps"]
    )
    folder.mkdir()
    with new_file(folder / DATA_FILE) as output:
        count = total = 0
        for episode in episodes:
            about = {column.key: column.of(episode) for column in whole}
            about |= {"id": np.array(count), "total_steps": np.array(len(episode))}
            writer = EpisodeWriter(output, f"episode_{count}")
            layout.write(writer, episode)
            writer.write_attributes(about)
            count, total = count + 1, total + len(episode)
            del episode
    is_minari = all(dataset.format == "minari" for dataset in episodes.datasets)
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
    """Where each field goes, and the spaces that describe them."""

    def __init__(self, episodes: EpisodeStream) -> None:
        self._episodes, columns = episodes, episodes.step_columns(with_instruction=True)
        observed = [column for column in columns if column.role in ("observation", "camera")]
        self._is_box = [column.name for column in observed] == ["state"]
        self._observations = kept_observations(episodes, columns)
        self._actions = kept_actions(episodes, columns)
        self.steps = self._placed(columns)
        self.derived = [key for key in ("rewards", *ENDINGS) if not is_taken(key, self.steps)]
        # Minari takes either all fields of a picture's type and size for JPEGs, or none.
        pictures = [column for column in observed if _is_picture(column.feature)]
        encodings = {
            column.role == "camera" and episodes.encoding(column.name) for column in pictures
        }
        self.copies_images = encodings == {"images"}
        self._action = action = episodes.features["action"]
        is_game = all("game" in getattr(dataset, "attributes", ()) for dataset in episodes.datasets)
        self._is_discrete = is_game or (
            action.dtype.kind in "iu" and action.shape == (1,) and bool(action.low)
        )
        self._highest = 0

    def write(self, writer: EpisodeWriter, episode: Episode) -> None:
        """Write an episode's arrays."""
        for key, column in {column.key: column for column in self.steps}.items():
            repeats_last = not episode.has_final and f"{key}/".startswith(f"{OBSERVATIONS}/")
            if self.copies_images and column.role == "camera" and _is_picture(column.feature):
                images = self._episodes.iter_images(column.name, episode)
                writer.write_files(key, images, len(episode) + 1)
                continue
            rows = (
                self._action_rows(column, episode)
                if column.role == "action"
                else column.of(episode)
            )
            writer.write_rows(key, concatenate([rows, rows[-1:]]) if repeats_last else rows)
        is_last = np.arange(len(episode)) == len(episode) - 1
        ended = episode.terminal[-len(episode) :] & episode.is_ending_known
        derived = {
            "rewards": np.zeros(len(episode)),
            ENDINGS[0]: ended,
            ENDINGS[1]: is_last & ~ended,
        }
        for key in self.derived:
            writer.write_rows(key, derived[key])
        for key in sorted({OBSERVATIONS, "infos"} - set(writer.group)):
            writer.group.create_group(key)

    def action_space(self) -> dict[str, Any]:
        if self._actions:
            return self._actions.space
        if not self._is_discrete:
            return space_of(self._action)
        low, high = (self._action.low or (0,))[0], (self._action.high or (self._highest,))[0]
        return {"type": "Discrete", "dtype": "int64", "start": int(low), "n": int(high - low) + 1}

    def observation_space(self) -> dict[str, Any]:
        if self._observations:
            return self._observations.space
        root: dict[str, Any] = {"type": "Dict", "subspaces": {}}
        for column in (column for column in self.steps if column.role in ("observation", "camera")):
            if self._is_box:
                return space_of(column.feature)
            *groups, leaf = column.key.split("/")[1:]
            space = root
            for group in groups:
                space = space["subspaces"].setdefault(group, {"type": "Dict", "subspaces": {}})
            space["subspaces"][leaf] = space_of(column.feature)
        return root

    def _placed(self, columns: list[Column]) -> list[Column]:
        """Give each column its key: that of its leaf in a space that is kept, or else a new one."""
        observed = self._observations.columns if self._observations else {}
        acted = self._actions.columns if self._actions else {}
        keys = {column.name: key for key, column in (observed | acted).items()}
        columns = [*columns, *(column for column in observed.values() if column not in columns)]
        if len(acted) > 1:  # the parts are stored in place of the whole
            columns = [column for column in columns if column.role != "action"]
        placed = place(columns, lambda column: keys.get(column.name) or self._key_of(column))
        by_name = {column.name: column for column in placed}
        parts = [by_name[key]._replace(role="action") for key in acted if len(acted) > 1]
        return [*parts, *placed]

    def _action_rows(self, column: Column, episode: Episode) -> Array:
        """Give the whole action in the shape of its space."""
        if self._actions:
            (leaf,) = leaves(self._actions.space, "").values()
            return column.of(episode).reshape(len(episode), *shape_of(leaf))
        if not self._is_discrete:
            return column.of(episode)
        choices = episode.action[:, 0]
        self._highest = max(self._highest, int(choices.max()))
        return choices.astype(np.int64) if choices.dtype.kind == "f" else choices

    def _key_of(self, column: Column) -> str:
        if column.role in ("observation", "camera"):
            return OBSERVATIONS if self._is_box else f"{OBSERVATIONS}/{column.name}"
        if column.role in ("action", "reward"):
            return f"{column.name}s"
        is_per_action = column.is_per_action or not self._episodes.has_final
        if column.name in ENDINGS and str(column.feature) == "bool ()" and is_per_action:
            return column.name
        return f"infos/{column.name.removeprefix('infos/')}"


def _is_picture(feature: Feature) -> bool:
    is_shaped = len(feature.shape) >= 2 and feature.shape[2:] in ((), (3,))
    return feature.dtype == np.uint8 and is_shaped and min(feature.shape[:2]) >= _LEAST_JPEG_SIDE
