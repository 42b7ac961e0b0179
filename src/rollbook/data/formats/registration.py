"""The built-in formats, and how each is recognised. A reader is imported when it is needed."""

import os
import re
from pathlib import Path

from rollbook.artifacts.manifest import MAX_BYTES
from rollbook.core.documents import read_json
from rollbook.core.errors import DataError, UsageError
from rollbook.core.needs import Rate
from rollbook.core.registry import FORMATS, Format
from rollbook.data.formats.hdf5.finding import hdf5_files
from rollbook.data.formats.ros.finding import recordings_in
from rollbook.data.formats.yarr.layout import INFO_FILE, PACK_FILE, SUFFIX

# The format that keeps all values of any episode, and the ones that are written unasked.
LOSSLESS_FORMAT, DEFAULT_FORMAT, FORMAT_FOR_COMMANDS = "zarr", "rlds", "lerobot"
_ZARR_FILES = (".zgroup", ".zattrs", "zarr.json", "meta/episode_ends")


def register() -> None:
    """Add them in the order in which they are tried."""
    formats = {
        "store": Format(_is_store, "rollbook.data.store.reader:Store", is_own=True),
        "lerobot": Format(
            lambda path: (path / "meta/info.json").is_file(),
            f"{__package__}.lerobot.reader:LeRobotFolder",
            f"{__package__}.lerobot.export:export_lerobot",
            options=("video_crf", "fps", "expose_privileged"),
            version=2,
            libraries=("av", "pyarrow"),
            rate=Rate(500, 1e-3, 400, 0.2, 0.05),
            folder="lerobot/{name}",
            draws_in_parallel=True,
            copy_options={"video_crf": 18, "fps": None},
        ),
        "zarr": Format(
            _is_zarr,
            "rollbook.data.store.buffer:Buffer",
            "rollbook.data.store.export:export_zarr",
            version=3,
            libraries=("numpy", "zarr", "numcodecs"),
            rate=Rate(300, 1e-3, 160, 0.05, 0.8),
            folder="zarr/{name}.zarr",
        ),
        "minari": Format(
            _minari_folder,
            f"{__package__}.minari.reader:MinariFolder",
            f"{__package__}.minari.export:export_minari",
            version=2,
            libraries=("h5py",),
            rate=Rate(300, 1e-3, 1000, 0.2, 1.3),
            holds_name=True,
            is_for_rewards=True,
        ),
        "hdf5": Format(
            _hdf5_dataset,
            f"{__package__}.hdf5.reader:Hdf5Dataset",
            f"{__package__}.hdf5.export:export_hdf5",
            version=2,
            libraries=("h5py",),
            rate=Rate(300, 1e-3, 1000, 0.3, 2.5),
        ),
        "ros": Format(
            lambda path: bool(recordings_in(path)), f"{__package__}.ros.opening:open_ros"
        ),
        "yarr": Format(_is_yarr, _refuse_yarr, holds_episodes=False),
        "rlds": Format(
            _newest_rlds,
            f"{__package__}.rlds.reader:RldsFolder",
            f"{__package__}.rlds.export:export_rlds",
            options=("jpeg_quality",),
            version=2,
            libraries=("simplejpeg", "protobuf"),
            rate=Rate(300, 1e-3, 600, 0.05, 0.4),
            folder="rlds/{name}",
            holds_name=True,
            is_under_name=True,
            is_for_rewards=True,
            copy_options={"jpeg_quality": None},
        ),
    }
    for name, declared in formats.items():
        FORMATS.add(name, declared)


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
