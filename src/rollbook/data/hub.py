"""Datasets in the cache of the Hugging Face Hub: `datasets--ORG--NAME/snapshots/<commit>/...`."""

import re
from pathlib import Path

_REPOSITORY = re.compile(r"datasets--(?:.+?--)?(.+)")
_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")  # of a commit, or of a file's content


def is_hash(name: str) -> bool:
    """Tell whether `name` is a commit's or a file's hash, which means nothing to a person."""
    return bool(_HASH.fullmatch(name))


def repository_of(path: Path) -> str | None:
    """Give the name, without the organisation, of the cached repository that `path` lies in."""
    for folder in path.resolve().parents:
        if match := _REPOSITORY.fullmatch(folder.name):
            return match[1]
    return None


def name_of(path: Path) -> str:
    """Give the name of a file or folder, and for a snapshot that of its repository."""
    name = path.resolve().name
    if not is_hash(name):
        return name
    # A snapshot's files are links to blobs, which are named by their hashes too.
    return path.name if path.is_file() else repository_of(path) or name


def snapshot_in(folder: Path) -> Path | None:
    """Give the snapshot of the branch `main`, if `folder` is a repository in the cache."""
    reference = folder / "refs/main"
    if not _REPOSITORY.fullmatch(folder.resolve().name) or not reference.is_file():
        return None
    commit = reference.read_text(errors="replace").strip()
    snapshot = folder / "snapshots" / commit
    return snapshot if is_hash(commit) and snapshot.is_dir() else None
