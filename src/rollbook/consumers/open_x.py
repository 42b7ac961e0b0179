"""OpenVLA and Octo, which both read RLDS through a table of Open X-Embodiment datasets."""

import functools
import re
from dataclasses import replace
from pathlib import Path
from string import Template

from rollbook.consumers.picking import camera, robot
from rollbook.core.episode import Episode
from rollbook.core.errors import UsageError
from rollbook.core.feature import Features, cameras_in
from rollbook.core.registry import register_consumer

_WIDTH = 7  # three numbers of translation, three of rotation, and the gripper


def register() -> None:
    """Register the consumers `openvla` and `octo`."""
    wrist = {"name": "gripperPOV", "size": 128}
    views = {"openvla": (["corner4"], 224), "octo": (["corner4", wrist], 256)}
    for program, (cameras, size) in views.items():
        render, files = {"cameras": cameras, "size": size}, functools.partial(finish, program)
        register_consumer(program, "rlds", convert, render=render, finish=files)


def convert(episode: Episode) -> Episode:
    """Give the robot's state, and up to three cameras as primary, secondary and wrist."""
    if episode.action.ndim != 2 or episode.action.shape[1] > _WIDTH:
        raise UsageError(
            f"its actions have the shape {episode.action.shape[1:]}, and at most {_WIDTH} numbers "
            "fit; derive a dataset with a transform that chooses them"
        )
    on_arm = [name for name in episode.frames if re.search("wrist|hand|pov", name, re.IGNORECASE)]
    fixed = [name for name in episode.frames if name not in on_arm]
    primary = camera(episode, *fixed)
    parts = {"primary": [primary], "secondary": fixed[1:], "wrist": on_arm[not fixed :]}
    frames = {part: episode.frames[names[0]] for part, names in parts.items() if names}
    return replace(episode, observations={"proprio": robot(episode)}, frames=frames)


def finish(program: str, out: Path, name: str, features: Features) -> None:
    """Write the module that adds the dataset's entry and transform to the program's tables."""
    keys = {"primary": "rgb", "secondary": "rgb_secondary", "wrist": "rgb_wrist"}
    values = {
        "program": program,
        "like": None,
        "name": name,
        "images": {
            part: key if part in cameras_in(features) else None for part, key in keys.items()
        },
        "is_xyz_grip": features["action"].names == ("x", "y", "z", "grip"),
    }
    template = Template(Path(__file__).with_name("open_x.py.in").read_text(encoding="utf-8"))
    text = template.substitute({key: repr(value) for key, value in values.items()})
    (out / f"{program}_{name}.py").write_text(text, encoding="utf-8")
