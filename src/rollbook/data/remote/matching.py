"""The files at an address with wildcards."""

from fnmatch import fnmatchcase
from pathlib import Path

from rollbook.data.remote.address import Address, split_pattern
from rollbook.data.remote.service import Listing, Service


class Matching(Service):
    """Shows, of the folder before the wildcards, the files in or at the paths that match."""

    def __init__(self, address: Address, folder: Service) -> None:
        super().__init__(address)
        self._folder, self._wanted = folder, split_pattern(address.path)[1]

    def list(self) -> Listing:
        """List the whole folder, and keep what matches."""
        listing = self._folder.list()
        return listing._replace(files={k: v for k, v in listing.files.items() if self._takes(k)})

    def download(self, name: str, listing: Listing, part: Path) -> None:
        """Complete a file, by its name in the folder."""
        self._folder.download(name, listing, part)

    def checksum(self, name: str, listing: Listing) -> str:
        """Ask the folder's service."""
        return self._folder.checksum(name, listing)

    def _takes(self, name: str) -> bool:
        """As in a shell, only a dot matches the dot of a hidden name."""
        parts = name.split("/")
        return len(parts) >= len(self._wanted) and all(
            fnmatchcase(part, wanted) and (wanted[:1] == "." or part[:1] not in ".")
            for part, wanted in zip(parts, self._wanted, strict=False)
        )
