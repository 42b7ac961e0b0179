"""Turn the URL of a dataset or a checkpoint into the path of a checked local copy."""

import json
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from rollbook.artifacts.manifest import MAX_BYTES, PUBLICATION_FILE
from rollbook.core.digests import digest_of
from rollbook.core.display import note
from rollbook.core.documents import read_json
from rollbook.core.errors import DataError, UsageError, shorten
from rollbook.data.remote.address import Address, address_of, is_pattern, shown
from rollbook.data.remote.cache import Cache, pin_of
from rollbook.data.remote.connecting import connect
from rollbook.data.remote.service import (
    UPLOADS,
    Listing,
    Service,
    UnreachableError,
    explaining,
)

MAX_FILES = 10**6
# A variable with the copies that a run has chosen, so that all of its jobs read the same ones.
_CHOSEN = "ROLLBOOK_FETCHED"


class Copy(NamedTuple):
    """The local copy of what lies at an address."""

    path: Path
    size: int = 0  # bytes at the address, if it was asked
    missing_bytes: int | None = None  # what is left to download, if the copy is not made yet
    names: Collection[str] = ()  # of its files, in that case


def fetched(location: str | os.PathLike[str]) -> Path:
    """Give a path as it is, and for a URL that of its copy, which is brought up to date."""
    if is_pattern(location):
        raise UsageError(
            f"{shown(location)} is a pattern, and this takes one dataset; name one, or join "
            "them with `rollbook derive`, which copies nothing"
        )
    return copy_of(location).path


def copy_of(
    location: str | os.PathLike[str],
    *,
    needed: Callable[[Collection[str]], Collection[str]] = list,
    downloads: bool = True,
) -> Copy:
    """Fetch what is new at a URL. If the server cannot be reached, the last copy serves.

    Args:
        location: A URL, or a path, which is taken as it is. A URL with wildcards gives the folder
            before them, with just what they match.
        needed: Picks the files to fetch from the names of all.
        downloads: If false, a copy that would need a download is only described.

    """
    if (address := address_of(location)) is None:
        return Copy(Path(location))
    if address.scheme == "file":
        return Copy(check_finished(Path("/", address.path)))
    if chosen := json.loads(os.environ.get(_CHOSEN, "{}")).get(_name_of(address)):
        return Copy(Path(chosen))
    cache = Cache(address)
    if address.is_pinned and (last := cache.last_snapshot()):
        return Copy(last)
    try:
        listing = _list(service := connect(address))
    except UnreachableError:
        if (last := cache.last_snapshot()) is None:
            raise
        revision = pin_of(last)["revision"]
        note(f"{address} cannot be reached, so this uses its copy of revision {revision}")
        return Copy(check_finished(last))
    size, everything = sum(each.size for each in listing.files.values()), list(listing.files)
    names = needed(everything) if cache.missing(listing, everything) else everything
    if not downloads and (missing := cache.missing(listing, names)):
        due = sum(listing.files[name].size for name in missing)
        return Copy(cache.snapshot(listing, names), size, due, names)
    if PUBLICATION_FILE in names:  # first, since it may say that the rest is not worth fetching
        check_finished(cache.fill(service, listing, [PUBLICATION_FILE]))
    return Copy(cache.fill(service, listing, names), size)


def keep_for_jobs(copies: dict[Path, Path]) -> None:
    """Let this process and its jobs read these copies of their URLs from now on."""
    addresses = ((address_of(location), path) for location, path in copies.items())
    chosen = {_name_of(address): str(path) for address, path in addresses if address}
    if chosen:
        os.environ[_CHOSEN] = json.dumps(chosen)


def _name_of(address: Address) -> str:
    return digest_of([str(address), address.query])[:16]


def _list(service: Service) -> Listing:
    address = service.address
    with explaining(address):
        listing = service.list()
    files = {name: each for name, each in listing.files.items() if not name.startswith(UPLOADS)}
    if not files and is_pattern(str(address)):
        raise UsageError(f"nothing matches {address}")
    if not files:
        raise UsageError(f"{address} does not exist, or holds no file")
    if len(files) > MAX_FILES:
        raise DataError(f"{address} has {len(files)} files; the limit is {MAX_FILES}")
    for name in files:
        if (name or len(files) > 1) and not {"", ".", ".."}.isdisjoint(name.split("/")):
            raise DataError(f"{address} has a file that no folder can hold: {shorten(name)}")
    return listing._replace(files=files)


def check_finished(path: Path) -> Path:
    """Refuse a folder whose publication is not complete, and return any other path."""
    if (record := path / PUBLICATION_FILE).is_file():
        document = read_json(record, DataError, MAX_BYTES)
        if isinstance(document, dict) and document.get("is_complete") is False:
            raise DataError(
                f"{pin_of(path).get('url', path)} is being published, or that was interrupted; "
                "`rollbook publish` finishes it"
            )
    return path
