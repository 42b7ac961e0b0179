"""The URL of a dataset or a checkpoint, and the form of it that holds no credential."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from rollbook.core.errors import UsageError

# A `Path` has made one slash of the two.
_URL = re.compile(r"(hf|s3|gs|https?|file):/+(.*)", re.DOTALL)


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
    def name(self) -> str:
        """The last part of its path, or else of its container."""
        return unquote((self.path or self.container).rpartition("/")[2])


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
