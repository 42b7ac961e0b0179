"""The digest of an outside dataset, which stands in for a key."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from rollbook.core.manifest import digest_files, digest_of, list_files

_HEX_LENGTH = 64


def content_digest(path: Path, *, fresh: bool = False) -> str:
    """Hash a dataset's files.

    Every start of Snakemake asks, so the answer is remembered in the user's cache for as long as
    no file's size, times or inode change. A job asks with `fresh`, and so never relies on that.
    """
    files = [path] if path.is_file() else [path / name for name in list_files(path)]
    states = [
        (os.fspath(file.absolute()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
        for file in files
        for stat in [file.stat()]
    ]
    memo = platformdirs.user_cache_path("rollbook") / "digests" / digest_of(states)
    with suppress(OSError, ValueError):
        if not fresh and len(remembered := memo.read_text()) == _HEX_LENGTH:
            return remembered
    if path.is_file():
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    else:
        digest = digest_of(digest_files(path))
    with suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(digest)
    return digest
