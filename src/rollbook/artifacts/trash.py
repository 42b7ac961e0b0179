"""Take a folder out of use in one step, before its files are deleted one by one."""

import uuid
from pathlib import Path

from rollbook.artifacts.ownership import can_rename_between


def to_trash(folder: Path, scratch: Path | None = None) -> Path:
    """Rename a folder that is to be deleted, and give its new path.

    A kill in mid-deletion would otherwise leave half a folder, which a later job could take for
    a whole one. It moves into `scratch` if that is on its file system, or else stays where it is
    under a hidden name.
    """
    parent = folder.parent
    if scratch and scratch.exists() and can_rename_between(scratch, parent):
        parent = scratch
    return folder.rename(parent / f".deleted-{uuid.uuid4().hex}")
