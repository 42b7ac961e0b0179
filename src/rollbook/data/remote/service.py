"""What rollbook needs of a place that holds files, and the errors of all such places in words."""

import errno
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rollbook.core.errors import RollbookError, UsageError
from rollbook.data.remote.address import Address

TRANSFERS_AT_ONCE = 8
CHECKSUM_KINDS = ("sha256", "md5", "git")
UPLOADS = ".rollbook-uploads"  # a bucket's folder for files that are not yet in their places
_LOGINS = {
    "hf": "log in with `hf auth login`, or set HF_TOKEN",
    "s3": "check AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "gs": "log in with `gcloud auth application-default login`",
    "file": "check the folder's permissions",
}
# The classes of botocore, aiohttp and httpx, by name, since any of those may be absent.
_CONNECTION_FAULTS = {
    *("ConnectionError", "TimeoutError", "FSTimeoutError", "OfflineModeIsEnabled"),
    *("ClientConnectionError", "ClientPayloadError", "TransportError"),
    *("HTTPClientError", "IncompleteReadError"),
}


class UnreachableError(RollbookError):
    """The server does not answer, or the connection has dropped."""


class RemoteFile(NamedTuple):
    """One file as its service lists it."""

    size: int
    version: str  # changes whenever its content does
    checksum: str = ""  # `md5:HEX`, `sha256:HEX` or `git:HEX`, if the service knows one

    def has_content_of(self, file: Path) -> bool:
        """Tell whether a local file agrees in its size, and in the checksum if there is one."""
        if file.stat().st_size != self.size:
            return False
        kind = self.checksum.partition(":")[0]
        return not kind or checksums_of(file, [kind]) == [self.checksum]


def checksums_of(file: Path, kinds: Sequence[str]) -> list[str]:
    """Give a file's checksums of several kinds, from one reading."""
    as_blob = b"blob %d\0" % file.stat().st_size
    digests = {
        kind: hashlib.sha1(as_blob) if kind == "git" else hashlib.new(kind, usedforsecurity=False)
        for kind in kinds
    }
    with file.open("rb") as stream:
        while block := stream.read(2**20):
            for digest in digests.values():
                digest.update(block)
    return [f"{kind}:{digest.hexdigest()}" for kind, digest in digests.items()]


class Listing(NamedTuple):
    """The files at an address, by their paths below it. A single file has the empty path."""

    files: Mapping[str, RemoteFile]
    revision: str = ""  # of them all, if the service has such a thing


class Service(ABC):
    """The files at one address."""

    def __init__(self, address: Address) -> None:
        self.address = address

    @abstractmethod
    def list(self) -> Listing:
        """List the files as they are now. It is empty if there are none."""

    @abstractmethod
    def download(self, name: str, listing: Listing, part: Path) -> None:
        """Complete `part`, which may hold the start of the file `name`."""

    def checksum(self, name: str, listing: Listing) -> str:
        """Give the checksum of a file's content, if there is one. This may cost a request."""
        return listing.files[name].checksum


class Destination(Service):
    """The files at an address that can also be published to."""

    @abstractmethod
    def prepare(self, *, is_public: bool) -> None:
        """Make the place for a publication, if it is not there yet."""

    @abstractmethod
    def commit(
        self, listing: Listing, changed: Mapping[str, Path], obsolete: set[str], claim: Path
    ) -> str:
        """Put files and delete others, as nearly at once as can be, and give the new revision.

        Args:
            listing: What was there before.
            changed: The local files by their new names. The record is the last.
            obsolete: The names to delete.
            claim: A record that marks the publication as unfinished.

        """

    def tag(self, name: str, revision: str) -> None:
        """Point a tag at a revision, where there are tags."""
        return


@contextmanager
def explaining(address: Address) -> Iterator[None]:
    """Turn a client's errors into rollbook's. Their texts may hold a signed URL, and are cut."""
    try:
        yield
    except (RollbookError, ModuleNotFoundError):
        raise
    except Exception as error:
        raise _in_words(address, error) from None


def _in_words(address: Address, error: BaseException) -> RollbookError:
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    kinds = {kind.__name__ for each in chain for kind in type(each).__mro__}
    answers = (getattr(each, "response", None) for each in chain)
    statuses = {getattr(each, "status", None) for each in chain}
    statuses |= {getattr(answer, "status_code", None) for answer in answers}
    login = _LOGINS.get(address.scheme, "put the login into ~/.netrc")
    if any(getattr(each, "errno", None) in (errno.ENOSPC, errno.EDQUOT) for each in chain):
        return RollbookError(f"{address}: no space is left on the disk; what was sent is kept")
    if "RevisionNotFoundError" in kinds:
        return UsageError(f"{address}: there is no such revision")
    if "RepositoryNotFoundError" in kinds and "GatedRepoError" not in kinds:
        return UsageError(f"{address} does not exist, or is private: then {login}")
    if statuses & {401, 403} or kinds & {"PermissionError", "NoCredentialsError"}:
        return UsageError(f"{address}: access is refused; {login}")
    if kinds & _CONNECTION_FAULTS or statuses & {502, 503, 504}:
        return UnreachableError(
            f"{address}: the connection failed ({type(chain[-1]).__name__}); "
            "the same command goes on from here"
        )
    if status := next((each for each in statuses if each not in (None, 404)), None):
        return RollbookError(f"{address}: the server answers with the status {status}")
    if 404 in statuses or "FileNotFoundError" in kinds:
        return UsageError(f"{address}, or a file in it, does not exist")
    text = str(error).partition("\n")[0].partition("?")[0].replace(address.login or "\0", "")
    return RollbookError(f"{address}: {type(error).__name__}: {text[:200]}")
