"""The digest of an outside dataset, which stands in for a key."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

import platformdirs

from rollbook.core.manifest import digest_files, digest_of, list_files

_HEX_LENGTH = 64
_BY_PRODUCTS = re.compile(r"\.git|\.venv|\.\w+_cache|__pycache__|.*\.egg-info|.*\.pyc")


def code_digest(path: Path) -> str:
    """Hash a file or a folder of code, without what running it or git leaves there."""
    if path.is_file():
        return content_digest(path)
    names = [
        n
        for n in list_files(path, _BY_PRODUCTS.fullmatch)
        if not _BY_PRODUCTS.fullmatch(Path(n).name)
    ]
    return content_digest(path, names=names)


def content_digest(path: Path, *, fresh: bool = False, names: list[str] | None = None) -> str:
    """Hash a dataset's files, or those of these `names`.

    Every start of Snakemake asks, so the answer is remembered in the user's cache for as long as
    no file's size, times or inode change. A job asks with `fresh`, and so never relies on that.
    """
    names = list_files(path) if names is None else names
    files = [path] if path.is_file() else [path / name for name in names]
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
        digest = digest_of(digest_files(path, names))
    with suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(digest)
    return digest
