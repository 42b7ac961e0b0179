"""Options that several commands share, and the printing of their results."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer


def _load(files: list[Path] | None) -> None:
    if files:
        from rollbook.core.plugins import load_plugins

        load_plugins(*files)


Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugins",
        metavar="FILE",
        callback=_load,
        help="A Python file that registers your own tasks, formats or agents. May be repeated.",
    ),
]
FieldsFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--fields",
        "--field",
        metavar="PART=NAME",
        help="Which field is the action, a camera, the instruction or the reward, where the "
        "format does not say: action=joints,gripper. For MCAP and ROS 2 bags, name topics "
        "and a rate: action=/cmd_vel,rate=10. May be repeated.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
For = Annotated[
    str | None,
    typer.Option(
        "--for",
        metavar="PROGRAM",
        help="The program that is to train on it: lerobot, openvla, octo, dp3, rvt, sam2act, "
        "diffusion_policy, robomimic or a plugin's.",
    ),
]
Force = Annotated[
    bool, typer.Option("--force", help="Replace a folder that rollbook did not write.")
]
Workers = Annotated[
    int,
    typer.Option(
        min=1, max=256, help="Number of processes to use. The result is the same for any number."
    ),
]
Tolerance = Annotated[
    float | None,
    typer.Option(
        help="How far a stored value may lie from its simulated one.", show_default="1e-5"
    ),
]
MaxIdleShare = Annotated[
    float | None,
    typer.Option(help="The largest share of steps in which nothing moves.", show_default="0.5"),
]
ActionLimit = Annotated[
    float | None,
    typer.Option(help="The largest absolute value of an action.", show_default="the task's bounds"),
]


def emit(
    as_json: bool, document: Mapping[str, Any], text: str, copy_to: Path | None = None
) -> None:
    """Print a command's result for a program or for a person."""
    result = json.dumps(document) if as_json else text
    if copy_to:
        copy_to.write_text(result + "\n", encoding="utf-8", errors="backslashreplace")
    print(result)
