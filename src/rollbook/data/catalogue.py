"""The built-in formats, and how each is recognised. A reader is imported when it is needed."""

import os
import re
from pathlib import Path

from rollbook.core.documents import read_json
from rollbook.core.errors import DataError, UsageError
from rollbook.core.manifest import MAX_BYTES
from rollbook.core.registry import register_format
from rollbook.data.formats.hdf5.finding import hdf5_files
from rollbook.data.formats.ros.finding import recordings_in
from rollbook.data.formats.yarr.layout import INFO_FILE, PACK_FILE, SUFFIX

_ZARR_FILES = (".zgroup", ".zattrs", "zarr.json", "meta/episode_ends")


def register() -> None:
    """Add them in the order in which they are tried."""
    register_format("store", _is_store, "rollbook.data.store.reader:Store")
    register_format(
        "lerobot",
        lambda path: (path / "meta/info.json").is_file(),
        "rollbook.data.formats.lerobot.reader:LeRobotFolder",
        "rollbook.data.formats.lerobot.export:export_lerobot",
        options=("video_crf", "fps", "expose_privileged"),
    )
    register_format(
        "zarr",
        _is_zarr,
        "rollbook.data.store.buffer:Buffer",
        "rollbook.data.store.export:export_zarr",
    )
    register_format(
        "minari",
        _minari_folder,
        "rollbook.data.formats.minari.reader:MinariFolder",
        "rollbook.data.formats.minari.export:export_minari",
    )
    register_format(
        "hdf5",
        _hdf5_dataset,
        "rollbook.data.formats.hdf5.reader:Hdf5Dataset",
        "rollbook.data.formats.hdf5.export:export_hdf5",
    )
    register_format(
        "ros", lambda path: bool(recordings_in(path)), "rollbook.data.formats.ros.opening:open_ros"
    )
    register_format("yarr", _is_yarr, _refuse_yarr)
    register_format(
        "rlds",
        _newest_rlds,
        "rollbook.data.formats.rlds.reader:RldsFolder",
        "rollbook.data.formats.rlds.export:export_rlds",
        options=("jpeg_quality",),
    )


def _minari_folder(path: Path) -> Path | None:
    """Take the dataset's folder, its `data/`, or the `main_data.hdf5` in that."""
    if path.name == "main_data.hdf5":
        return path.parent
    for folder in (path, path / "data"):
        has_tables = (folder / "metadata.json").is_file() and (folder / "0").is_dir()
        if has_tables or os.path.lexists(folder / "main_data.hdf5"):
            return path
    return None


def _hdf5_dataset(path: Path) -> Path | None:
    """Take a file or a folder. RoboTwin's `data/` stands for the folder with its instructions."""
    if not hdf5_files(path):
        return None
    is_robotwin = path.name == "data" and (path.parent / "instructions").is_dir()
    return path.parent if is_robotwin and hdf5_files(path.parent) == hdf5_files(path) else path


def _is_zarr(path: Path) -> bool:
    is_zip = path.is_file() and path.suffix.lower() == ".zip"
    return is_zip or any((path / name).exists() for name in _ZARR_FILES)


def _is_store(path: Path) -> bool:
    try:
        attributes = read_json(path / ".zattrs", DataError, MAX_BYTES)
        return "format_version" in attributes and attributes.get("kind") != "buffer"
    except (DataError, TypeError):
        # Then the store's reader says what is wrong.
        return any((path / "meta" / name).exists() for name in ("rand_vec", "attempt"))


def _is_yarr(path: Path) -> bool:
    if not path.is_dir():
        return False
    with os.scandir(path) as entries:
        return any(
            entry.name in (INFO_FILE, PACK_FILE) or entry.name.endswith(SUFFIX) for entry in entries
        )


def _refuse_yarr(path: Path) -> None:
    raise UsageError(
        f"{path} is a replay folder, which holds keyframes and no whole episodes; "
        "only `inspect`, `validate` and `report` take one"
    )


def _newest_rlds(path: Path) -> Path | None:
    for pattern in ("features.json", "*/features.json", "*/*/features.json"):
        folders = sorted((file.parent for file in path.glob(pattern)), key=_version)
        if len({folder.parent for folder in folders}) > 1:
            names = sorted({str(folder.parent) for folder in folders})
            raise UsageError(f"{path} holds {len(names)} datasets; name one, such as {names[0]}")
        if folders:
            return folders[-1]
    return None


def _version(folder: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", folder.name)]
