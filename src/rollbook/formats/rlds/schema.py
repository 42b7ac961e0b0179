"""An episode as RLDS features. All tasks share the schema, so readers can mix their folders."""

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError, shorten
from rollbook.formats.rlds.features import STEPS, Feature, jpeg, tensor, text

INSTRUCTION_WIDTH = 512


def episode_features(
    episode: Episode, *, task: str, episode_id: int, jpeg_quality: int
) -> dict[str, Feature]:
    """Lay out T actions as T + 1 steps, of which the last holds only the final observation."""
    count = len(episode) + 1
    step = np.arange(count)
    is_last = step == count - 1
    is_terminal = is_last & episode.success
    steps = {
        "action": tensor(_padded(episode.action), "Executed: hand x, y, z and grip, in [-1, 1]."),
        "expert_action": tensor(_padded(episode.expert_action), "The action without noise."),
        "reward": tensor(_padded(episode.reward), "The reward for this step's action."),
        "discount": tensor(
            _padded(np.float32(1) - is_terminal[1:]), "0 if the action ends the task, else 1."
        ),
        "is_first": tensor(step == 0, "The first step."),
        "is_last": tensor(is_last, "The final observation; action, reward and discount are 0."),
        "is_terminal": tensor(is_terminal, "The last step of a successful episode."),
        "language_instruction": text([episode.instruction] * count, "The task in words."),
    }
    metadata = {
        "episode_id": tensor(np.array([episode_id], np.int64), "Index in the source store."),
        "seed": tensor(np.array([episode.seed], np.int64), "The simulator's seed."),
        "success": tensor(np.array([episode.success]), "Whether the task was achieved."),
        "task": text([task], "The Meta-World task."),
    }
    groups = {
        STEPS: steps,
        f"{STEPS}/observation": _observation(episode, jpeg_quality),
        "episode_metadata": metadata,
    }
    return {f"{group}/{key}": f for group, members in groups.items() for key, f in members.items()}


def _observation(episode: Episode, jpeg_quality: int) -> dict[str, Feature]:
    observed = episode.observations
    letters = np.frombuffer(episode.instruction.encode(), np.uint8)
    if len(letters) > INSTRUCTION_WIDTH:
        raise DataError(f"{shorten(episode.instruction)} is over {INSTRUCTION_WIDTH} bytes long")
    instruction = np.zeros((len(episode) + 1, INSTRUCTION_WIDTH), np.int32)
    instruction[:, : len(letters)] = letters
    images = {
        f"rgb_{camera}" if index else "rgb": jpeg(frames, jpeg_quality, f"The camera {camera}.")
        for index, (camera, frames) in enumerate(episode.frames.items())
    }
    return {
        **images,
        "state": tensor(observed["state"], "Meta-World's observation, with the goal."),
        "proprio": tensor(observed["proprio"], "The arm's joint angles in radians."),
        "effector_target_translation": tensor(
            observed["hand_target"], "The hand's commanded position in metres, before the action."
        ),
        "instruction": tensor(instruction, "The task in words: UTF-8 bytes, padded with zeros."),
    }


def _padded(rows: Array) -> Array:
    return np.concatenate([rows, np.zeros_like(rows[:1])])
