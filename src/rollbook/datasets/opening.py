"""Recognise a dataset's format from its files."""

import os
import re
from pathlib import Path

from rollbook.core.dataset import Dataset
from rollbook.core.documents import read_json
from rollbook.core.errors import DataError, UsageError
from rollbook.formats.yarr.layout import INFO_FILE, SUFFIX

_ZARR_FILES = (".zgroup", ".zattrs", "zarr.json", "meta/episode_ends")


def open_dataset(path: Path | str) -> Dataset:
    """Open a rollbook store, a zarr buffer (also zipped), an RLDS folder or a LeRobot folder."""
    kind, folder = locate(Path(path))
    if kind == "yarr":
        raise UsageError(
            f"{path} is a replay folder, which holds keyframes and no whole episodes; "
            "only `inspect`, `validate` and `report` take one"
        )
    # Each reader brings libraries that the others do not need.
    if kind == "store":
        from rollbook.store.reader import Store

        return Store(folder)
    if kind == "zarr":
        from rollbook.store.buffer import Buffer

        return Buffer(folder)
    if kind == "lerobot":
        from rollbook.formats.lerobot.reader import LeRobotFolder

        return LeRobotFolder(folder)
    from rollbook.formats.rlds.reader import RldsFolder

    return RldsFolder(folder)


def locate(path: Path) -> tuple[str, Path]:
    """Give the format at `path`, and the folder to read: for RLDS, the newest version's."""
    if not path.exists():
        raise UsageError(f"{path} does not exist")
    if path.is_file() and path.suffix.lower() == ".zip":
        return "zarr", path
    if (path / "meta/info.json").is_file():
        return "lerobot", path
    if any((path / name).exists() for name in _ZARR_FILES):
        return ("store" if _is_store(path) else "zarr"), path
    if path.is_dir() and ((path / INFO_FILE).exists() or _has_records(path)):
        return "yarr", path
    for pattern in ("features.json", "*/features.json", "*/*/features.json"):
        folders = sorted((file.parent for file in path.glob(pattern)), key=_version)
        if len({folder.parent for folder in folders}) > 1:
            names = sorted({str(folder.parent) for folder in folders})
            raise UsageError(f"{path} holds {len(names)} datasets; name one, such as {names[0]}")
        if folders:
            return "rlds", folders[-1]
    raise UsageError(
        f"{path} is not a dataset: expected a zarr folder or zip file with meta/episode_ends, "
        "an RLDS folder with features.json, a LeRobot folder with meta/info.json, "
        "or a replay folder with 0.replay"
    )


def artifact_folder(path: Path) -> Path | None:
    """Give the folder with the manifest, if rollbook wrote the dataset at `path`."""
    kind, folder = locate(path)
    candidates = [folder, folder.resolve().parent] if kind == "rlds" else [folder]
    marked = (each for each in candidates if any(each.glob("manifest-*.json")))
    return next(marked, folder if kind == "store" else None)


def _has_records(path: Path) -> bool:
    with os.scandir(path) as entries:
        return any(entry.name.endswith(SUFFIX) for entry in entries)


def _is_store(path: Path) -> bool:
    try:
        attributes = read_json(path / ".zattrs", DataError)
        return "format_version" in attributes and attributes.get("kind") != "buffer"
    except (DataError, TypeError):
        return (path / "meta/rand_vec").exists()  # then the store's reader says what is wrong


def _version(folder: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", folder.name)]
