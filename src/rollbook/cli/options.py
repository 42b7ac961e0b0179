"""Options that several commands share, and the printing of their results."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rollbook.cli.flags import Flags

if TYPE_CHECKING:
    from rollbook.artifacts.manifest import Manifest
    from rollbook.data.checks.config import ValidateConfig


def _load(files: list[Path] | None) -> None:
    if files:
        from rollbook.core.plugins import load_plugins

        load_plugins(*files)


_PLUGINS = (
    "A Python file that registers your own tasks, families of tasks, formats, agents or stages. "
    "May be repeated."
)
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugins", metavar="FILE", callback=_load, help=_PLUGINS)
]
PluginsOrFamilies = Annotated[
    list[Path] | None,
    typer.Option("--plugins", "--families", metavar="FILE", callback=_load, help=_PLUGINS),
]
FieldsFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--fields",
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
    bool, typer.Option("--force", help="Replace a folder that rollbook cannot build again.")
]
Workers = Annotated[
    int,
    typer.Option(
        min=1, max=256, help="Number of cores to use. The result is the same for any number."
    ),
]
Checks = Annotated["ValidateConfig", Flags()]


def emit(
    as_json: bool, document: Mapping[str, Any], text: str, copy_to: Path | None = None
) -> None:
    """Print a command's result for a program or for a person."""
    result = json.dumps(document) if as_json else text
    if copy_to:
        copy_to.write_text(result + "\n", encoding="utf-8", errors="backslashreplace")
    print(result)


def emit_built(as_json: bool, out: Path, manifest: "Manifest", text: str) -> None:
    """Print the result of a command that has built the artifact `out`."""
    emit(as_json, {"path": str(out), "key": manifest.key, **manifest.summary}, f"{out}: {text}")
