"""S3, Google Cloud Storage and plain folders, through fsspec."""

import base64
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import PUBLICATION_FILE
from rollbook.core.digests import content_digest
from rollbook.core.errors import MissingPartError
from rollbook.core.progress import progress
from rollbook.data.remote.address import Address
from rollbook.data.remote.service import (
    TRANSFERS_AT_ONCE,
    UPLOADS,
    Destination,
    Listing,
    RemoteFile,
)

_BLOCK_BYTES = 2**24
_LIBRARIES = {"s3": "s3fs", "gs": "gcsfs"}


class Bucket(Destination):
    """The objects under a prefix, or one object."""

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._root = f"{address.container}/{address.path}".rstrip("/")
        options: dict[str, Any] = {"auto_mkdir": True} if address.scheme == "file" else {}
        try:
            import fsspec

            if address.scheme == "s3":
                from botocore.session import Session

                options["anon"] = Session().get_credentials() is None  # a public bucket needs none
            self._files = fsspec.filesystem(
                address.scheme, use_listings_cache=False, skip_instance_cache=True, **options
            )
        except ImportError:
            raise MissingPartError.of(_LIBRARIES.get(address.scheme, "fsspec")) from None

    def list(self) -> Listing:
        """List the objects, without the empty ones that consoles make to stand for folders."""
        # `find` would take a refusal, or a bucket that is not there, for an empty folder.
        if self.address.scheme != "file" and not self._files.exists(self._root):
            self._files.ls(self.address.container)
        found = self._files.find(self._root, detail=True)
        return Listing(
            {
                path.removeprefix(self._root).removeprefix("/"): _described(info)
                for path, info in sorted(found.items())
                if info["type"] == "file" and not path.endswith("/")
            }
        )

    def download(self, name: str, listing: Listing, part: Path) -> None:
        """Ask for the missing bytes, a block at a time."""
        size = listing.files[name].size
        with part.open("ab") as file:
            for start in range(file.tell(), size, _BLOCK_BYTES):
                end = min(start + _BLOCK_BYTES, size)
                file.write(self._files.cat_file(self._path(name), start=start, end=end))

    def checksum(self, name: str, listing: Listing) -> str:
        """S3's ETag only looks like an MD5 if the object is encrypted with a key of the user's."""
        if self.address.scheme == "file":
            return f"sha256:{content_digest(Path(self._path(name)))}"
        listed = listing.files[name].checksum
        return "" if listed and self.address.scheme == "s3" and self._has_own_key(name) else listed

    def _has_own_key(self, name: str) -> bool:
        bucket, key, _ = self._files.split_path(self._path(name))
        about = self._files.call_s3("head_object", Bucket=bucket, Key=key)
        return bool(about.get("ServerSideEncryption", "").startswith("aws:kms"))

    def prepare(self, *, is_public: bool) -> None:
        """Leave the bucket, and who may read it, to its owner."""

    def commit(
        self, listing: Listing, changed: Mapping[str, Path], obsolete: set[str], claim: Path
    ) -> str:
        """Upload the files aside, and then move them into place under the `claim`.

        So what was published stays whole during the upload, which a later try does not repeat.
        """
        aside = {name: f"{UPLOADS}/{content_digest(file)}" for name, file in changed.items()}
        sources = {aside[name]: file for name, file in changed.items()}
        due = [
            place
            for place, file in sources.items()
            if not (place in listing.files and listing.files[place].has_content_of(file))
        ]

        def upload(place: str) -> None:
            self._files.put_file(str(sources[place]), self._path(place))

        def put_in_place(name: str) -> None:
            self._files.cp_file(self._path(aside[name]), self._path(name))

        with (
            ThreadPoolExecutor(TRANSFERS_AT_ONCE) as pool,
            progress("publish", len(due)) as advance,
        ):
            for _ in pool.map(upload, due):
                advance(1)
            self._files.put_file(str(claim), self._path(PUBLICATION_FILE))
            list(pool.map(put_in_place, aside.keys() - {PUBLICATION_FILE}))
            list(pool.map(self._files.rm_file, map(self._path, obsolete)))
        put_in_place(PUBLICATION_FILE)
        self._files.rm(self._path(UPLOADS), recursive=True)
        return ""

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}" if name else self._root


def _described(info: Mapping[str, Any]) -> RemoteFile:
    tag = str(info.get("ETag", "")).strip('"')
    # The ETag of an object that was uploaded in parts has a hyphen, and is no MD5 of the whole.
    md5 = (
        tag
        if re.fullmatch("[0-9a-f]{32}", tag)
        else base64.b64decode(info.get("md5Hash", "")).hex()
    )
    version = tag or info.get("generation") or info.get("mtime")
    return RemoteFile(int(info["size"]), str(version), md5 and f"md5:{md5}")
