"""An episode as RLDS entries. A suite's tasks share the schema, so their folders can be mixed."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np

from rollbook.core.episode import Array, Episode, Frames
from rollbook.core.feature import Feature
from rollbook.core.lazy import concatenate, pieces
from rollbook.data.formats.columns import Column
from rollbook.data.formats.notes import Notes, is_taken, place
from rollbook.data.formats.rlds.declaration import DEFAULT_JPEG_QUALITY
from rollbook.data.formats.rlds.entries import STEPS, Entry, image, tensor, text
from rollbook.data.formats.stream import EpisodeStream
from rollbook.data.images import encode_jpegs, encode_pngs

INSTRUCTION_WIDTH = 512

_OBSERVATION, _METADATA = f"{STEPS}/observation/", "episode_metadata/"
_RENAMED = {"hand_target": "effector_target_translation"}
_DESCRIPTIONS = {
    "action": "The action executed. A final observation repeats the last one.",
    "expert_action": "The action without noise.",
    "reward": "The reward for this step's action.",
    "proprio": "The robot's joints.",
    "hand_target": "The hand's commanded position in metres, before the action.",
    "seed": "The simulator's seed.",
    "success": "Whether the task was achieved.",
    "task": "The name of the task or game, if it has one.",
}
# Written unless the data has its own.
_DERIVED = (f"{STEPS}/discount", f"{STEPS}/is_terminal", f"{_OBSERVATION}instruction")


class Schema:
    """Decides the key of each field in a record, and turns episodes into entries."""

    def __init__(self, episodes: EpisodeStream, jpeg_quality: int | None) -> None:
        self._episodes, self._quality = episodes, jpeg_quality
        columns = episodes.step_columns(with_instruction=False)
        self._cameras = [column.name for column in columns if column.role == "camera"]
        if jpeg_quality in (None, DEFAULT_JPEG_QUALITY):
            episodes.copied = {
                name for name in self._cameras if episodes.encoding(name) == "images"
            }
        reserved = ["is_first", "is_last", "language_instruction"]
        terminal = episodes.features.get("is_terminal")
        if terminal and (str(terminal) != "bool ()" or "is_terminal" in episodes.merge.per_action):
            reserved.append("is_terminal")
        self._steps = place(columns, self._key_of, [f"{STEPS}/{key}" for key in reserved])
        self._whole = episodes.episode_columns("task", reserved=["has_final"])
        self._derived = [key for key in _DERIVED if not is_taken(key, self._steps)]
        if not is_taken("episode_id", self._whole):
            self._derived.append("episode_id")

    @property
    def encoded_cameras(self) -> dict[str, str]:
        """The key of each camera whose pictures have to be encoded, and cannot be copied."""
        cameras = (column for column in self._steps if column.role == "camera")
        return {c.name: c.key for c in cameras if c.name not in self._episodes.copied}

    def notes(self) -> Notes:
        """Make the export's notes. A store's fields take the names that they have in RLDS."""
        steps = self._steps
        if self._episodes.is_collected:
            steps = [column._replace(name=column.key.rpartition("/")[2]) for column in steps]
        return self._episodes.notes(steps, self._whole, self._derived)

    def entries(
        self, episode: Episode, *, episode_id: int, images: Mapping[str, Iterator[bytes]]
    ) -> dict[str, Entry]:
        """Convert an episode to entries by key, with a step for each observation.

        `images` has the pictures of any cameras that are encoded already.
        """
        step, texts = np.arange(episode.rows), episode.step_instructions.tolist()
        is_last = step == step[-1]
        is_terminal = is_last & episode.terminal[-1] & episode.is_ending_known
        discount = np.ones(len(episode), np.float32)
        discount[-1] = not is_terminal[-1]
        encoded = {words: instruction_bytes(words) for words in set(texts)}
        derived = (
            tensor(_padded(discount, len(step)), "0 if the action ends the task, else 1."),
            tensor(is_terminal, "The last step of an episode whose task is over."),
            tensor(
                np.stack([encoded[words] for words in texts]),
                "The task in words: UTF-8 bytes, padded with zeros.",
            ),
        )
        whole = {
            column.key: _numbers_or_text(column, column.of(episode)[None]) for column in self._whole
        }
        whole["has_final"] = tensor(
            np.array([episode.has_final]), "If false, the last step's action is a real one."
        )
        if "episode_id" in self._derived:
            whole["episode_id"] = tensor(
                np.array([episode_id]), "The episode's index in the source."
            )
        return {
            **{
                column.key: self._entry(column, episode, images.get(column.name))
                for column in self._steps
            },
            **{
                key: entry
                for key, entry in zip(_DERIVED, derived, strict=True)
                if key in self._derived
            },
            f"{STEPS}/is_first": tensor(step == 0, "The first step."),
            f"{STEPS}/is_last": tensor(is_last, "The last step."),
            f"{STEPS}/language_instruction": text(np.array(texts, object), "The task in words."),
            **{_METADATA + key: entry for key, entry in whole.items()},
        }

    def _entry(self, column: Column, episode: Episode, images: Iterator[bytes] | None) -> Entry:
        if column.role != "camera":
            rows = column.of(episode)
            if len(rows) < episode.rows and _is_action(column):
                # OpenVLA and Octo train on the final step too, so it must hold a real action.
                rows = concatenate([rows, rows[-1:]])
            return _numbers_or_text(column, _padded(rows, episode.rows))
        if column.name in self._episodes.copied:
            images = self._episodes.iter_images(column.name, episode)
        elif images is None:
            images = chain.from_iterable(map(self._encode, pieces(column.of(episode))))
        return image(images, column.feature.shape, f"The camera {column.name}.")

    def _encode(self, frames: Frames) -> list[bytes]:
        return encode_pngs(frames) if self._quality is None else encode_jpegs(frames, self._quality)

    def _key_of(self, column: Column) -> str:
        if column.role == "camera" and column.name.startswith("observation/"):
            return f"{STEPS}/{column.name}"  # a program's own key for it
        if column.role == "camera":
            is_first = column.name == self._cameras[0]
            return _OBSERVATION + ("rgb" if is_first else f"rgb_{column.name.removeprefix('rgb_')}")
        if column.role == "observation":
            return _OBSERVATION + _RENAMED.get(column.name, column.name)
        return f"{STEPS}/{column.name}"


def instruction_bytes(instruction: str) -> Array:
    """Give an instruction as 512 int32: its UTF-8 bytes, cut at a whole letter or padded."""
    cut = instruction.encode()[:INSTRUCTION_WIDTH].decode(errors="ignore").encode()
    return np.frombuffer(cut.ljust(INSTRUCTION_WIDTH, b"\0"), np.uint8).astype(np.int32)


def _is_action(column: Column) -> bool:
    """Tell whether a column is an action, or one of the parts that an action is stored in."""
    is_part = re.match(r"(actions?|action_dict)[./]", column.name) is not None
    return column.role in ("action", "expert_action") or is_part


def _numbers_or_text(column: Column, rows: Array) -> Entry:
    about = _DESCRIPTIONS.get(column.name) or _in_words(column.feature)
    return text(rows, about) if rows.dtype == object else tensor(rows, about)


def _in_words(feature: Feature) -> str:
    """Describe a field's dimensions and unit in words: TFDS has no other place for them."""
    return ", ".join(feature.names or ()) + (f" ({feature.unit})" if feature.unit else "")


def _padded(rows: Array, count: int) -> Array:
    if len(rows) == count:
        return rows
    return concatenate([rows, np.full_like(rows[:1], "" if rows.dtype == object else 0)])
