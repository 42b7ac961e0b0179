"""A file on a web server, or a folder whose pages list its files, through fsspec."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import aiohttp
import fsspec

from rollbook.core.errors import DataError
from rollbook.data.remote.address import Address
from rollbook.data.remote.service import TRANSFERS_AT_ONCE, Listing, RemoteFile, Service

MAX_FOLDER_DEPTH = 12
_BLOCK_BYTES = 2**24
_SECONDS_OF_SILENCE = 60


class WebServer(Service):
    """Reads with GET and HEAD alone. Logins come from the URL or from `~/.netrc`."""

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._root = f"{address.scheme}://{address.login}{address.container}/{address.path}"
        self._query = f"?{address.query}" if address.query else ""
        # Its default would end any download after five minutes.
        patience = aiohttp.ClientTimeout(sock_connect=30, sock_read=_SECONDS_OF_SILENCE)
        self._files = fsspec.filesystem(
            "http",
            simple_links=False,
            encoded=True,
            skip_instance_cache=True,
            client_kwargs={"trust_env": True, "timeout": patience},
        )

    def list(self) -> Listing:
        """Take a page for the index of a folder, and anything else for the one file."""
        if (info := self._files.info(self._url(""))).get("mimetype") != "text/html":
            return Listing({"": self._described("", info)})
        names = self._names_in("")
        with ThreadPoolExecutor(TRANSFERS_AT_ONCE) as pool:
            infos = pool.map(self._files.info, map(self._url, names))
            return Listing(dict(zip(names, map(self._described, names, infos), strict=True)))

    def download(self, name: str, listing: Listing, part: Path) -> None:
        """Ask for the missing bytes if the server takes ranges, and else for the whole file."""
        url, size = self._url(name), listing.files[name].size
        if not (0 < part.stat().st_size < size and self._takes_ranges(url, part.stat().st_size)):
            with part.open("wb") as file:
                self._files.get_file(url, file)
            return
        with part.open("ab") as file:
            for start in range(file.tell(), size, _BLOCK_BYTES):
                file.write(self._files.cat_file(url, start, min(start + _BLOCK_BYTES, size)))

    def _takes_ranges(self, url: str, start: int) -> bool:
        """One that does not states the whole file's length."""
        return bool(self._files.info(url, headers={"Range": f"bytes={start}-{start}"})["size"] == 1)

    def _url(self, name: str) -> str:
        root = quote(self._root, safe="%/:@[]!$&'()*+,;=~")
        return (f"{root.rstrip('/')}/{quote(name)}" if name else root) + self._query

    def _names_in(self, folder: str) -> tuple[str, ...]:
        if folder.count("/") > MAX_FOLDER_DEPTH:
            raise DataError(
                f"{self.address} has folders deeper than the limit of {MAX_FOLDER_DEPTH}"
            )
        page = self._url(folder).partition("?")[0].rstrip("/") + "/"
        names: set[str] = set()
        for link in self._files.ls(page, detail=False):
            # The page also links to its parent, to other orders of itself, and to other sites.
            entry = unquote(relative := link.removeprefix(page))
            if re.fullmatch("[^:?#]+", relative) and re.fullmatch(r"(?!\.\.?/?$)[^/]+/?", entry):
                path = folder + entry
                names.update(self._names_in(path) if path.endswith("/") else [path])
        return tuple(sorted(names))

    def _described(self, name: str, info: Mapping[str, Any]) -> RemoteFile:
        version = info.get("ETag") or info.get("Last-Modified")
        if info["size"] is None or not version:
            raise DataError(
                f"{self.address}: the server states no length, or neither an ETag nor a date, for "
                f"{name or 'it'}, so no download could be checked; download it yourself"
            )
        return RemoteFile(info["size"], version)
