"""Find the HDF5 files at a path, without importing h5py."""

import os
import re
from pathlib import Path

_SUFFIXES = (".hdf5", ".h5", ".hdf")
_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def hdf5_files(path: Path) -> list[Path]:
    """List `path` if it is an HDF5 file, or else those in it or its `data/`, in order."""
    if not path.is_dir():
        return [path] if path.is_file() and _is_hdf5(path) else []
    for folder in (path, path / "data"):  # the latter is RoboTwin's
        found = [entry for entry in folder.glob("[!.]*") if entry.suffix.lower() in _SUFFIXES]
        if files := [entry for entry in found if not entry.is_dir()]:
            return sorted(files, key=lambda file: natural_order(file.name))
    return []


def companions(file: Path) -> list[Path]:
    """List the files outside an HDF5 file that its episodes take labels or models from."""
    if file.suffix.lower() not in _SUFFIXES:
        return []
    models = sorted(file.parent.glob("models/model_*.xml"))  # where robosuite 1.0 kept them
    return [path for path in (maniskill_json(file), robotwin_json(file), *models) if path.is_file()]


def maniskill_json(file: Path) -> Path:
    """Give the place of the file in which ManiSkill describes the episodes of `file`."""
    return file.with_suffix(".json")


def robotwin_json(file: Path) -> Path:
    """Give the place of the file in which RoboTwin lists the instructions of `file`."""
    return file.parent.resolve().parent / "instructions" / f"{file.stem}.json"


def natural_order(name: str) -> list[str]:
    """Give a sort key by which `demo_2` comes before `demo_10`."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _is_hdf5(file: Path) -> bool:
    if file.suffix.lower() in _SUFFIXES:
        return True
    if not os.access(file, os.R_OK):
        return False
    with file.open("rb") as opened:
        return opened.read(len(_SIGNATURE)) == _SIGNATURE
