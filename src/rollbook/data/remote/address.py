"""The URL of a dataset or a checkpoint, and the form of it that holds no credential."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from rollbook.core.errors import UsageError

# A `Path` has made one slash of the two.
_URL = re.compile(r"(hf|s3|gs|https?|file):/+(.*)", re.DOTALL)
WILDCARD = re.compile(r"[*?]|\[.+\]")


@dataclass(frozen=True)
class Address:
    """Where something lies. As text it has neither a password nor a query, which may sign it."""

    scheme: str
    container: str  # the bucket, the host, or the Hub's `datasets/ORG/NAME`
    path: str = ""  # within that
    revision: str = ""  # on the Hub
    login: str = field(default="", repr=False)  # `user:password@`, for a web server
    query: str = field(default="", repr=False)

    def __str__(self) -> str:
        revision = f"@{self.revision}" if self.revision else ""
        return f"{self.scheme}://{self.container}{revision}/{self.path}".removesuffix("/")

    @property
    def is_pinned(self) -> bool:
        """Whether it names a commit, whose files cannot change."""
        return bool(re.fullmatch("[0-9a-f]{40}", self.revision))

    @property
    def name(self) -> str:
        """The last part of its path before any wildcard, or else of its container."""
        folder = self.path if self.scheme == "file" else split_pattern(self.path)[0]
        return unquote((folder or self.container).rpartition("/")[2])


def address_of(location: str | os.PathLike[str]) -> Address | None:
    """Read a URL. None: it is a path on this machine."""
    if not (found := _URL.fullmatch(os.fspath(location))):
        return None
    scheme, rest = found[1], found[2].rstrip("/")
    if scheme == "file":
        return Address(scheme, "", unquote(rest))
    if scheme == "hf":
        return _on_hub(rest)
    if scheme.startswith("http"):
        try:
            parts = urlsplit(f"//{rest}")
        except ValueError:
            raise UsageError(f"the {scheme} address names no valid host") from None
        login, sign, host = parts.netloc.rpartition("@")
        address = Address(scheme, host, parts.path.strip("/"), "", login + sign, parts.query)
    else:
        bucket, _, path = rest.partition("/")
        if "@" in bucket or ":" in bucket:
            raise UsageError(
                f"an {scheme}:// address takes no credentials; log in as for its tools"
            )
        address = Address(scheme, bucket, path)
    if not address.container or address.name in (".", "..") or "/" in address.name:
        raise UsageError(f"{address} names no dataset")
    return address


def is_pattern(location: str | os.PathLike[str]) -> bool:
    """Tell whether a path or a URL has wildcards."""
    address = address_of(location)
    if address and address.scheme != "file":
        return bool(WILDCARD.search(address.path))
    return bool(split_local_pattern(Path("/", address.path) if address else Path(location))[1])


def split_local_pattern(path: Path) -> tuple[Path, list[str]]:
    """Like `split_pattern`, but a name that exists is no wildcard, whatever its letters."""
    if not WILDCARD.search(str(path)):
        return path, []
    path = Path(os.path.expanduser(path))  # noqa: PTH111 - it leaves an unknown ~user as it is
    there = next(each for each in (path, *path.parents) if os.path.lexists(each))
    folder, parts = split_pattern("/".join(path.relative_to(there).parts))
    return there / folder, parts


def split_pattern(path: str) -> tuple[str, list[str]]:
    """Give the folder that a path names before any wildcard, and the parts that follow."""
    parts = path.split("/")
    first = next((n for n, part in enumerate(parts) if WILDCARD.search(part)), len(parts))
    if "**" in parts:
        raise UsageError("a pattern cannot hold **; write a * for each level of folders")
    return "/".join(parts[:first]), parts[first:]


def shown(location: str | os.PathLike[str]) -> str:
    """Spell a path or a URL for a message."""
    return str(address_of(location) or location)


def _on_hub(rest: str) -> Address:
    name = r"[\w][\w.-]*"
    found = re.fullmatch(rf"((?:datasets/)?{name}/{name})(?:@([^/]+))?(?:/(.+))?", rest)
    if not found or found[1].rpartition("/")[0] == "datasets" or ".." in rest.split("/"):
        raise UsageError(
            "an address on the Hub is hf://datasets/ORG/NAME, or hf://ORG/NAME for a model; "
            "@REVISION and /FOLDER may follow"
        )
    return Address("hf", found[1], found[3] or "", unquote(found[2] or ""))
