"""The datasets that OpenVLA, openpi and LeRobot train on for LIBERO.

All three descend from OpenVLA's: both cameras at 256x256 and turned by 180° from OpenGL's rows, a
state of 8 numbers, and no step in which the person did nothing.
"""

from dataclasses import replace
from pathlib import Path
from string import Template

import numpy as np

from rollbook.consumers.picking import lacking
from rollbook.core import lazy
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import UsageError
from rollbook.core.feature import Features
from rollbook.core.registry import PROTOCOLS, Consumer
from rollbook.data.tidying import without_final
from rollbook.data.transforms.rows import take

_CAMERAS = ("agentview", "robot0_eye_in_hand")
_RENDER = {"cameras": list(_CAMERAS), "size": 256, "orientation": "upright"}
_IDLE = 1e-4  # the length of an action, without its gripper, below which OpenVLA drops it


def for_openvla(episode: Episode) -> Episode:
    """Give the fields of its `libero_*_no_noops` datasets."""
    made = _prepared(episode, ("observation/image", "observation/wrist_image"))
    joints = episode.observations["robot0_joint_pos"][_kept_steps(episode.action)]
    return replace(
        made, observations={**made.observations, "joint_state": joints.astype(np.float32)}
    )


def for_openpi(episode: Episode) -> Episode:
    """Give the fields that its convert_libero_data_to_lerobot.py writes."""
    return _prepared(episode, ("image", "wrist_image"))


def for_lerobot(episode: Episode, texts: str | None = None) -> Episode:
    """Give the fields that `lerobot-eval` shows a policy. `texts` is only for Meta-World."""
    return _prepared(episode, ("image", "image2"))


def finish_for_openvla(out: Path, name: str, features: Features) -> None:
    """Write the module that lets OpenVLA treat a dataset of any name like its own of LIBERO."""
    template = Template(Path(__file__).with_name("open_x.py.in").read_text(encoding="utf-8"))
    values = {"program": "openvla", "name": name, "images": {}, "is_xyz_grip": False}
    values |= {"like": "libero_goal_no_noops"}
    text = template.substitute({key: repr(value) for key, value in values.items()})
    (out / f"openvla_{name}.py").write_text(text, encoding="utf-8")


OPENVLA = Consumer("rlds", for_openvla, _RENDER, finish_for_openvla, (), False)
OPENPI = Consumer("lerobot_v2", for_openpi, _RENDER, None, (), False)
LEROBOT = Consumer("lerobot", for_lerobot, _RENDER, None, (), False)


def _prepared(episode: Episode, picture_names: tuple[str, str]) -> Episode:
    protocol = PROTOCOLS.get("lerobot")
    if episode.task not in protocol.tasks or "robot0_eef_quat" not in episode.observations:
        raise UsageError("it is not a task of LIBERO that `rollbook simulate` has simulated")
    if absent := [camera for camera in _CAMERAS if camera not in episode.frames]:
        raise lacking(f"camera {absent[0]}", "render.cameras", "rollbook render --cameras")
    if not len(steps := _kept_steps(episode.action)):
        raise UsageError("an episode has only idle steps")
    kept = take(without_final(episode), steps)
    mirrored = (lazy.map_rows(lambda rows: rows[:, :, ::-1], kept.frames[c]) for c in _CAMERAS)
    return Episode(
        {"state": protocol.fields["observation.state"](kept.observations)},
        kept.action.astype(np.float32),
        dict(zip(picture_names, mirrored, strict=True)),
        has_final=False,
        instruction=episode.instruction,
        task=episode.task,
        reward=kept.reward,
        success=episode.success,
        fps=episode.fps,
    )


def _kept_steps(actions: Array) -> Array:
    """Leave out the steps that move nothing and leave the gripper as the last kept one had it."""
    kept: list[int] = []
    for step, action in enumerate(actions):
        grips = bool(kept) and action[-1] != actions[kept[-1], -1]
        if grips or np.linalg.norm(action[:-1]) >= _IDLE:
            kept.append(step)
    return np.array(kept, int)
