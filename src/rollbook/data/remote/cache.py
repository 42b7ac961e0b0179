"""The local copies of one address: each file's versions once, and a folder of links for each state.

blobs/<hash of name and version>      a checked file, or with `.part` the start of one
snapshots/<id>/<name>/...             links to them, which are made once all are there
snapshots/<id>.json                   the address and the revision
latest-<hash of the revision>         the id of the last whole snapshot
"""

import json
import os
import re
import shutil
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import platformdirs

from rollbook.artifacts.staging import locked, replacing
from rollbook.core.digests import KEY_LENGTH, digest_of
from rollbook.core.display import in_bytes
from rollbook.core.errors import DataError, RollbookError
from rollbook.core.progress import progress
from rollbook.data.remote.address import Address, split_pattern
from rollbook.data.remote.service import TRANSFERS_AT_ONCE, UPLOADS, Listing, Service, explaining


def _root() -> Path:
    return platformdirs.user_cache_path("rollbook") / "sources"


def pin_of(path: Path) -> dict[str, str]:
    """Give the `url` and the `revision` that a path in the cache was fetched from, if it was."""
    if path.is_relative_to(_root()) and len(parts := path.relative_to(_root()).parts) > 2:
        with suppress(OSError, ValueError):
            about = json.loads(_root().joinpath(*parts[:2], f"{parts[2]}.json").read_text("utf-8"))
            return {"url": "/".join([about["url"], *parts[4:]]), "revision": about["revision"]}
    return {}


def with_urls(message: str) -> str:
    """Name each copy in a message by the URL that it was fetched from."""

    def folder_of(found: re.Match[str]) -> str:
        url = pin_of(Path(found[0])).get("url")
        return f"{url.rpartition('/')[0]}/" if url else found[0]

    return re.sub(rf"{re.escape(str(_root()))}/\w+/snapshots/\w+/", folder_of, message)


class Cache:
    """Holds what was fetched from one address, at any of its revisions."""

    def __init__(self, address: Address) -> None:
        self._address = address
        place = [address.scheme, address.container, address.path]
        self._folder = _root() / digest_of(place)[:KEY_LENGTH]
        # A query may choose the file, as well as sign for it.
        self._latest = self._folder / f"latest-{digest_of([address.revision, address.query])[:8]}"

    def snapshot(self, listing: Listing, names: Collection[str]) -> Path:
        """Give the place of these files of a listing, whether or not they are there yet."""
        state = [listing.revision, [(name, listing.files[name]) for name in sorted(names)]]
        return self._folder / "snapshots" / digest_of(state)[:KEY_LENGTH] / self._address.name

    def last_snapshot(self) -> Path | None:
        """Give the whole dataset as it was last fetched, if it is still there."""
        with suppress(FileNotFoundError):
            path = self._folder / "snapshots" / self._latest.read_text() / self._address.name
            return path if _is_whole(path) else None
        return None

    def missing(self, listing: Listing, names: Collection[str]) -> list[str]:
        """List those of the files that have yet to be downloaded."""
        return [name for name in names if not self._has(name, listing)]

    def fill(self, service: Service, listing: Listing, names: Collection[str]) -> Path:
        """Download what is missing of these files, and give their snapshot."""
        path = self.snapshot(listing, names)
        with locked(
            self._folder / "lock", f"another process is fetching {self._address}", wait=True
        ):
            if due := self.missing(listing, names):
                self._download_all(service, listing, due)
            if not _is_whole(path):
                self._link(listing, names, path)
            if len(names) == len(listing.files):
                with replacing(self._latest) as file:
                    file.write(path.parent.name.encode())
        return path

    def _blob(self, name: str, listing: Listing) -> Path:
        return self._folder / "blobs" / digest_of([name, listing.files[name]])

    def _has(self, name: str, listing: Listing) -> bool:
        blob = self._blob(name, listing)
        return blob.exists() and blob.stat().st_size == listing.files[name].size

    def _download_all(self, service: Service, listing: Listing, names: list[str]) -> None:
        """A file counts as fetched only once a new listing shows that it has not changed."""
        (self._folder / "blobs").mkdir(exist_ok=True)
        parts = {name: self._blob(name, listing).with_suffix(".part") for name in names}
        size = sum(listing.files[name].size for name in names)
        needed = size - sum(part.stat().st_size for part in parts.values() if part.exists())
        if needed > (free := shutil.disk_usage(self._folder).free):
            raise RollbookError(
                f"{self._address} needs {in_bytes(needed)} more, and {_root()} has "
                f"{in_bytes(free)} free; XDG_CACHE_HOME names another place"
            )

        def download(name: str) -> bool:
            parts[name].touch()
            if parts[name].stat().st_size < listing.files[name].size:
                service.download(name, listing, parts[name])
            if listing.files[name].has_content_of(parts[name]):
                return True
            is_whole = parts[name].stat().st_size == listing.files[name].size
            return is_whole and not service.checksum(name, listing)

        label = f"fetch {self._address} ({in_bytes(size)})"
        pool = ThreadPoolExecutor(TRANSFERS_AT_ONCE)
        with explaining(self._address), progress(label, len(names)) as advance:
            try:
                verdicts = {}
                for name, is_sound in zip(names, pool.map(download, names), strict=True):
                    verdicts[name] = is_sound
                    advance(1)
            finally:
                pool.shutdown(cancel_futures=True)
            now = listing if listing.revision else service.list()
        for name, part in parts.items():
            if verdicts[name] and now.files.get(name) == listing.files[name]:
                _seal(part).replace(self._blob(name, listing))
            else:
                part.unlink()
        differing = {name for name, _ in now.files.items() ^ listing.files.items()}
        if changed := sorted(name for name in differing if not name.startswith(UPLOADS)):
            raise DataError(
                f"{self._address} changed while it was fetched ({changed[0] or 'the file'}); "
                "run again, which takes only what is new"
            )
        if damaged := [name for name in names if not verdicts[name]]:
            raise DataError(
                f"{self._address}: {damaged[0] or 'the file'} arrived with another size or "
                "checksum than the server lists; run again"
            )

    def _link(self, listing: Listing, names: Collection[str], path: Path) -> None:
        building = path.parent.with_suffix(".part")
        for broken in (building, path.parent):
            shutil.rmtree(broken, ignore_errors=True)
        for name in names:
            (link := building / path.name / name).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(self._blob(name, listing), link.parent))
        single = listing.files.get("")
        versions = digest_of(sorted((name, each.version) for name, each in listing.files.items()))
        revision = listing.revision or (
            single.version.strip('"') if single else versions[:KEY_LENGTH]
        )
        folder = split_pattern(self._address.path)[0]
        url = str(Address(self._address.scheme, self._address.container, folder))
        about = {"url": url, "revision": revision, "files": sorted(names)}
        path.parent.with_suffix(".json").write_text(json.dumps(about), encoding="utf-8")
        building.rename(path.parent)


def _is_whole(snapshot: Path) -> bool:
    with suppress(OSError, ValueError):
        names = json.loads(snapshot.parent.with_suffix(".json").read_text("utf-8"))["files"]
        return all((snapshot / name).exists() for name in names)
    return False


def _seal(file: Path) -> Path:
    """Bring a file to the disk, and keep a program that edits a dataset in place from this copy."""
    with file.open("rb") as stream:
        os.fsync(stream.fileno())
    file.chmod(0o444)
    return file
