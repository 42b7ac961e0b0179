"""Name the cause when a path cannot be read: files that were not downloaded, or another format."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

_POINTER_START = b"version https://git-lfs.github.com/spec/"
_LARGEST_POINTER = 1024  # bytes, by the specification of Git LFS
_MOST_FILES_SEEN = 2000
# Files that lie beside a dataset, such as a README's pictures, and that no reader needs.
_NOT_DATA = (".gif", ".md", ".pdf", ".svg")
_CONVERT = "load it with its own library, and hand the episodes to `rollbook.write_dataset`"
_UNPICKLE = f"loading it could run code; if you trust it, {_CONVERT}"
# Each format with the files that show it, relative to a folder, and what to do about it.
_OTHER_FORMATS = (
    ("a Lance dataset", ("*.lance", "*/*.lance", "_versions/*.manifest"), _CONVERT),
    ("a LeRobot v1 dataset", ("meta_data/info.json",), "convert it to v2.0 or later with LeRobot"),
    ("saved by Hugging Face `datasets`", ("dataset_dict.json", "data-*-of-*.arrow"), _CONVERT),
    ("a ROS 1 bag", ("*.bag",), "convert it to a ROS 2 bag with `rosbags-convert`"),
    ("a Rerun recording", ("*.rrd",), _CONVERT),
    ("a Robo-DM recording", ("*.vla",), _CONVERT),
    ("TFRecords without features.json", ("*.tfrecord*",), "download that file of the dataset too"),
    ("a tar archive or WebDataset", ("*.tar", "*.tar.*", "*.tgz"), f"unpack it, or {_CONVERT}"),
    (
        "Parquet without LeRobot's meta/info.json",
        ("*.parquet", "data/*/*.parquet"),
        f"if it is LeRobot's, download meta/ too; otherwise {_CONVERT}",
    ),
    ("pickled", ("*.pkl", "*.pickle", "*.pt", "*.pth"), _UNPICKLE),
    ("NumPy arrays", ("*.npz", "*.npy"), _CONVERT),
)


def pointer_message(file: Path) -> str | None:
    """Explain that `file` is a Git LFS pointer or a link to nothing. None for any other file."""
    if file.is_symlink() and not file.exists():
        return (
            f"{file} is a link to a file that is not there; download the dataset again, "
            "or with git-annex run `git annex get`"
        )
    if not os.access(file, os.R_OK) or not file.is_file():
        return None
    if file.stat().st_size > _LARGEST_POINTER or not file.read_bytes().startswith(_POINTER_START):
        return None
    return f"{file} is a Git LFS pointer, and not the data; download it with `git lfs pull`"


def explain_failure(path: Path, *, is_detected: bool) -> str | None:
    """Give the likely reason why `path` cannot be read, if it is a well-known one.

    If a format `is_detected` there, the only other that it can be is Lance: LeRobot's port to
    Lance keeps meta/info.json.
    """
    for name, patterns, advice in _OTHER_FORMATS[:1] if is_detected else _OTHER_FORMATS:
        find = path.match if path.is_file() else lambda pattern: any(path.glob(pattern))
        if any(map(find, patterns)):
            return f"{path} is {name}, which rollbook does not read; {advice}"
    files = itertools.islice(_files_in(path), _MOST_FILES_SEEN)
    messages = (pointer_message(file) for file in files if file.suffix not in _NOT_DATA)
    return next(filter(None, messages), None)


def _files_in(path: Path) -> Iterator[Path]:
    yield path
    for parent, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names))
