"""Name a job for people: its stage and what it works on, without any hash."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rollbook.core.display import in_figures, in_time, printable

_FOLDERS = ("data", "reports", "pages", "validation", "exports", "results", "tasks")
_FOLDERS_OF_ONE_STAGE = ("models", "evaluations", "recordings", "replay")
_SECONDS_OF_PATIENCE = 5  # past the expected end, after which that says nothing any more
_HASH = re.compile(r"[-_][0-9a-f]{8}([0-9a-f]{4})?$")  # of a sweep's point, or a shared export


def label_of(stage: str, out: Path) -> str:
    """Give such as `train mine seed 0` for the job of a stage that writes the folder `out`."""
    if ".parts" in out.parts:
        stage, whole, start = out.parts[-3:]
        whole = re.sub(r"^(sources|derived|episodes|datasets|simulated)-", "", whole)
        whole = whole.replace("-", " ", 1) if stage == "export" else whole  # after its format
        return printable(f"{stage} {whole} from episode {start}")
    *folders, name = (part.removesuffix(".zarr") for part in out.parts)
    said = stage.partition("_")[2]  # the format, of an export
    while folders and folders[0] in (*_FOLDERS, *_FOLDERS_OF_ONE_STAGE, said):
        folders.pop(0)
    if folders and folders[0] in ("episodes", "datasets"):
        # Both a task's episodes and its frames are validated.
        folders[0] = "frames of" if folders == ["datasets"] and stage == "validate" else ""
    words = [_HASH.sub("", part) for part in (*folders, name)]
    words = [re.sub(r"^seed-(\d+)-?", r"seed \1 ", word).strip() for word in words]
    kept = (word for word in words if word not in ("", "sources", "derived", "agents", "summary"))
    return printable(" ".join([stage.replace("_", " "), *kept]))


def describe_progress(state: Mapping[str, Any], now: float) -> str:
    """Say how far a running job is, from what its `Monitor` wrote."""
    count = f"{state['done']}/{state['total']}" if state["total"] else f"step {state['done']}"
    phase = state["phase"] if state["phase"].split(" ")[0] != state["stage"] else ""
    seconds = (state["expected_end"] or 0) - now
    left = f"{in_time(max(seconds, 0))} left" if seconds > -_SECONDS_OF_PATIENCE else ""
    figures = "" if phase else in_figures(state["figures"], 3)
    parts = (phase, count if state["total"] or state["done"] else "", figures)
    return printable(", ".join(filter(None, (*parts, left))))
