"""An episode as RLDS columns. A suite's tasks share the schema, so their folders can be mixed."""

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError
from rollbook.core.feature import Feature, Features
from rollbook.data.formats.rlds.columns import STEPS, Column, jpeg, tensor, text

INSTRUCTION_WIDTH = 512

_RENAMED = {"hand_target": "effector_target_translation"}
_DESCRIPTIONS = {
    "action": "The action executed.",
    "expert_action": "The action without noise.",
    "reward": "The reward for this step's action.",
    "proprio": "The robot's joints.",
    "effector_target_translation": "The hand's commanded position in metres, before the action.",
}


def episode_columns(
    episode: Episode, features: Features, *, episode_id: int, jpeg_quality: int
) -> dict[str, Column]:
    """Lay out a step for each observation. A final observation gets zeros for its action."""
    count = episode.rows
    step = np.arange(count)
    is_last = step == count - 1
    is_terminal = is_last & episode.terminal[-1]
    discount = np.ones(len(episode), np.float32)
    discount[-1] = not is_terminal[-1]
    steps = {
        **{
            name: tensor(_padded(rows, count), _DESCRIPTIONS[name])
            for name, rows in episode.per_action.items()
            if rows.size
        },
        "discount": tensor(_padded(discount, count), "0 if the action ends the task, else 1."),
        "is_first": tensor(step == 0, "The first step."),
        "is_last": tensor(is_last, "The last step."),
        "is_terminal": tensor(is_terminal, "The last step of an episode whose task is over."),
        "language_instruction": text([episode.instruction] * count, "The task in words."),
    }
    groups = {
        STEPS: steps,
        f"{STEPS}/observation": _observation(episode, features, jpeg_quality),
        "episode_metadata": _metadata(episode, episode_id),
    }
    return {f"{group}/{key}": f for group, members in groups.items() for key, f in members.items()}


def instruction_bytes(instruction: str) -> Array:
    """Give an instruction as 512 int32: its UTF-8 bytes, cut at a whole letter or padded."""
    cut = instruction.encode()[:INSTRUCTION_WIDTH].decode(errors="ignore").encode()
    return np.frombuffer(cut.ljust(INSTRUCTION_WIDTH, b"\0"), np.uint8).astype(np.int32)


def _observation(episode: Episode, features: Features, jpeg_quality: int) -> dict[str, Column]:
    numbers = {
        name: tensor(rows, _DESCRIPTIONS.get(name) or _in_words(features[key]))
        for key, rows in episode.observations.items()
        for name in [_RENAMED.get(key, key)]
    }
    images = {
        f"rgb_{camera.removeprefix('rgb_')}" if index else "rgb": jpeg(
            frames, jpeg_quality, f"The camera {camera}."
        )
        for index, (camera, frames) in enumerate(episode.frames.items())
    }
    if taken := numbers.keys() & {*images, "instruction"}:
        raise DataError(f"RLDS needs the name {min(taken)} for itself; rename that observation")
    instruction = np.tile(instruction_bytes(episode.instruction), (episode.rows, 1))
    return {
        **numbers,
        **images,
        "instruction": tensor(instruction, "The task in words: UTF-8 bytes, padded with zeros."),
    }


def _metadata(episode: Episode, episode_id: int) -> dict[str, Column]:
    known = {
        "episode_id": (episode_id, "The episode's index in the source."),
        "seed": (episode.seed, "The simulator's seed."),
        "success": (episode.success, "Whether the task was achieved."),
        "has_final": (episode.has_final, "If false, the last step's action is a real one."),
    }
    numbers = {k: tensor(np.array([v]), about) for k, (v, about) in known.items() if v is not None}
    return numbers | {"task": text([episode.task], "The name of the task or game, if it has one.")}


def _in_words(feature: Feature) -> str:
    """TFDS has no other place for the names of dimensions and the unit."""
    return ", ".join(feature.names or ()) + (f" ({feature.unit})" if feature.unit else "")


def _padded(rows: Array, count: int) -> Array:
    return np.concatenate([rows, np.zeros_like(rows[: count - len(rows)])])
