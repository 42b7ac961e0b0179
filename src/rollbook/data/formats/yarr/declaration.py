"""How a replay folder is recognised. It holds keyframes, so it does not open as a dataset."""

import os
from pathlib import Path

from rollbook.core.errors import UsageError
from rollbook.core.registry import Format
from rollbook.data.formats.yarr.layout import INFO_FILE, PACK_FILE, SUFFIX


def _is_replay_folder(path: Path) -> bool:
    if not path.is_dir():
        return False
    with os.scandir(path) as entries:
        return any(
            entry.name in (INFO_FILE, PACK_FILE) or entry.name.endswith(SUFFIX) for entry in entries
        )


def _refuse_to_open(path: Path) -> None:
    raise UsageError(
        f"{path} is a replay folder, which holds keyframes and no whole episodes; "
        "only `inspect`, `validate` and `report` take one"
    )


FORMAT = Format(
    _is_replay_folder,
    _refuse_to_open,
    looks_like="a replay folder with 0.replay",
    holds_episodes=False,
    check=f"{__package__}.checks:check_replay",
)
