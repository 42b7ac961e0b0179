"""The checkpoints that a training saves along its way, as `out/steps/<n>/`."""

from pathlib import Path
from typing import Any

from rollbook.core.errors import RollbookError

SELECTION_FILE = "selection.csv"  # a row for each step that was tried


class CannotLoadError(RollbookError):
    """One of a training's checkpoints does not load."""


def selects(config: Any) -> bool:
    """Tell whether an agent's parameters ask for a choice among its checkpoints."""
    return hasattr(config, "select") and config.select.checkpoints != 1


def saved_steps(checkpoint: Path) -> dict[int, Path]:
    """Give the folders of a training's checkpoints by their steps, in order."""
    folders = sorted(each for each in checkpoint.glob("steps/*/") if each.name.isdecimal())
    return dict(sorted({int(each.name): each for each in folders}.items()))


def folder_of_step(out: Path, step: int) -> Path:
    """Make the folder for the checkpoint of a step."""
    (folder := out / "steps" / str(step)).mkdir(parents=True, exist_ok=True)
    return folder
