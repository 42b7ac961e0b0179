"""Which files of a folder rollbook wrote, and whether they are all still there.

The manifest cannot be the record of that: deleting it is how one asks for a rebuild.
"""

import errno
import hashlib
import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from rollbook.artifacts.manifest import Origin, Recipe, read_manifest
from rollbook.core.digests import LITTER, MANIFEST_NAME, list_files
from rollbook.core.errors import DataError, UsageError

OWNER_MARK = ".rollbook"
_NOTICE = b"rollbook replaces this folder when it builds it again.\n"
_NOTICE_OF_ORIGINAL = b"rollbook cannot build this folder again, and replaces it only if forced.\n"
_ADVICE = "move it away, or give a stage command --force to replace the folder"
_FORCE = "write elsewhere, or replace it with --force (in Python, force=True)"


def mark(folder: Path, *, is_original: bool = False) -> None:
    """Mark a folder as rollbook's, with the name and size of each file that it holds now."""
    names = (name for name in list_files(folder) if name != OWNER_MARK)
    sizes = {name: (folder / name).stat().st_size for name in names}
    _write_mark(folder, sizes, _NOTICE_OF_ORIGINAL if is_original else _NOTICE)


def damage(folder: Path, *, checks_digests: bool = False) -> str | None:
    """Name a file of an artifact that is lost or has another size, or any other content."""
    try:
        manifest = read_manifest(folder)
        if hashlib.sha256((folder / OWNER_MARK).read_bytes()).hexdigest() != manifest.files.get(
            OWNER_MARK
        ):
            return f"{OWNER_MARK} has changed"
        for name, size in (_sizes(folder) or {}).items():
            if (found := os.stat(f"{folder}/{name}").st_size) != size:  # noqa: PTH116 - for speed
                return f"{name} has {found} bytes of {size}"
    except (FileNotFoundError, NotADirectoryError) as error:
        return f"{Path(error.filename).relative_to(folder)} is missing"
    except DataError as error:
        return str(error)
    faults = manifest.faults(folder) if checks_digests else ()
    return next((fault for fault in faults if not fault.endswith("not in the manifest")), None)


def withdraw(manifest: Path) -> None:
    """Delete a damaged artifact's manifest, and leave the record of which files are rollbook's."""
    folder = manifest.parent
    if manifest.exists() and _sizes(folder) is None:
        with suppress(DataError):
            _write_mark(folder, dict.fromkeys(read_manifest(folder).files, 0))
    manifest.unlink(missing_ok=True)


def check_replaceable(
    target: Path, *, force: bool, successor: Collection[str] | None = None
) -> None:
    """Raise a `UsageError` unless `target` is free, empty, or rollbook's own to build again.

    If it has lost the record of its files, only those that its `successor` has too count as own.
    """
    if not target.exists():
        return
    if not target.is_dir():
        raise UsageError(f"{target} is a file; name a folder to write")
    if Path.cwd().is_relative_to(target.resolve()):
        raise UsageError(f"{target} holds the working directory; name a folder of its own")
    if target.is_dir() and not can_rename_between(target.resolve(), target.resolve().parent):
        raise UsageError(
            f"{target} is a mount point, which cannot be replaced; name a folder in it"
        )
    if force or not (found := _entries(target)):
        return
    if _is_original(target):
        raise UsageError(f"{target} holds recordings that cannot be built again; {_FORCE}")
    own: Collection[str] | None = _sizes(target)
    with suppress(DataError):
        own = read_manifest(target).files
    if own is None and OWNER_MARK not in found:
        raise UsageError(f"{target} exists and rollbook did not write it; {_ADVICE}")
    own = successor if own is None else own
    if own is not None and (added := sorted(found.difference(own, [OWNER_MARK]))):
        others = ", ".join(added[1:10]) + (", ..." if added[10:] else "")
        more = f" (nor {others})" if others else ""
        raise UsageError(f"rollbook did not write {target / added[0]}{more}; {_ADVICE}")


def check_holds_no_last_copy(target: Path, recipe: Recipe, lineage: Mapping[str, Origin]) -> None:
    """Refuse to replace what was made from recordings by something else of another kind.

    The recordings may be gone by now. `recipe` and `lineage` are those of the replacement.
    """
    try:
        built = read_manifest(target)
    except DataError:
        return
    recorded = {o.digest for o in built.lineage.values() if o.role in ("outside", "original")}
    format = recipe.params.get("format")
    is_alike = built.stage.startswith(recipe.stage) and built.params.get("format", format) == format
    if not is_alike and recorded - {origin.digest for origin in lineage.values()}:
        raise UsageError(f"{target} was made from recordings, and may be their last copy; {_FORCE}")


def _is_original(folder: Path) -> bool:
    with suppress(DataError):
        return read_manifest(folder).role == "original"
    with suppress(OSError):
        return (folder / OWNER_MARK).read_bytes().startswith(_NOTICE_OF_ORIGINAL)
    return False


def _write_mark(folder: Path, sizes: dict[str, int], notice: bytes = _NOTICE) -> None:
    (folder / OWNER_MARK).unlink(missing_ok=True)  # it may be a link to an earlier artifact's
    (folder / OWNER_MARK).write_bytes(notice + json.dumps(sizes, indent=0).encode() + b"\n")


def _sizes(folder: Path) -> dict[str, int] | None:
    """Read the mark. None if it is gone or damaged, or has no list, as a first release's."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        return dict(json.loads((folder / OWNER_MARK).read_bytes().partition(b"\n")[2]))
    return None


def _entries(folder: Path) -> set[str]:
    """Name all that deleting a folder would lose: also links that lead to folders, or nowhere."""
    found: set[str] = set()
    for parent, folders, files in os.walk(folder):
        place = Path(parent).relative_to(folder)
        links = (name for name in folders if Path(parent, name).is_symlink())
        found.update((place / name).as_posix() for name in (*files, *links) if name not in LITTER)
    return {name for name in found if not MANIFEST_NAME.fullmatch(name)}


def can_rename_between(first: Path, second: Path) -> bool:
    """Two mounts of one device allow no rename. Linux says so before it looks for the file."""
    try:
        (first / ".no such file").rename(second / ".no such file")
    except OSError as error:
        if error.errno == errno.EXDEV:
            return False
    return first.stat().st_dev == second.stat().st_dev
