"""Put files at an address: only those that have changed, and over none of somebody else's."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from rollbook.artifacts.manifest import (
    CARD_BESIDE_README,
    MAX_BYTES,
    PUBLICATION_FILE,
    README_FILE,
    check_format_version,
)
from rollbook.core.digests import file_states
from rollbook.core.display import note
from rollbook.core.documents import read_json, write_json
from rollbook.core.errors import DataError, UsageError
from rollbook.data.remote.address import Address
from rollbook.data.remote.connecting import connect
from rollbook.data.remote.service import (
    CHECKSUM_KINDS,
    UPLOADS,
    Destination,
    Listing,
    Service,
    checksums_of,
    explaining,
)

FORMAT_VERSION = 1


class _Fingerprint(BaseModel):
    """A file's content, in the terms of each service."""

    size: int
    checksums: list[str]

    @classmethod
    def of(cls, file: Path) -> "_Fingerprint":
        return cls(size=file.stat().st_size, checksums=checksums_of(file, CHECKSUM_KINDS))


class _Record(BaseModel):
    """The files that rollbook has published at an address."""

    format_version: int = FORMAT_VERSION
    is_complete: bool = True
    files: dict[str, _Fingerprint | None] = {}  # None: it was being replaced


class Published(NamedTuple):
    """What a publication did."""

    sent: list[str]
    deleted: list[str]  # files of an earlier publication
    bytes_sent: int
    revision: str


def publish_files(
    address: Address,
    files: Mapping[str, Path],
    card: str,
    *,
    tag: str | None = None,
    is_public: bool = False,
    force: bool = False,
) -> Published:
    """Make an address hold these files and a card, in place of an earlier publication.

    Args:
        address: Where they go.
        files: The local files, by their names there.
        card: The text of its README. Beside one that somebody else has written or edited, it gets
            another name.
        tag: The name of a tag to point at the result.
        is_public: Whether a repository that is made for it may be read by all.
        force: Replace files of the same names that rollbook did not publish, or that somebody has
            edited since.

    """
    if not isinstance(service := connect(address), Destination):
        raise UsageError(f"cannot publish to {address}; name hf://, s3://, gs:// or file://")
    states = [file_states(file) for file in files.values()]
    with tempfile.TemporaryDirectory() as folder, explaining(address):
        scratch = Path(folder)
        service.prepare(is_public=is_public)
        if "" in (listing := service.list()).files:
            raise UsageError(f"{address} is a file; name a folder")
        earlier = _read_record(service, listing, scratch)
        ours = {
            name
            for name, was in earlier.files.items()
            if name in listing.files and (was is None or _holds(service, listing, name, was))
        }
        (scratch / "card").write_text(card, encoding="utf-8")
        has_readme = README_FILE in files or README_FILE in listing.files.keys() - ours
        wanted = {**files, CARD_BESIDE_README if has_readme else README_FILE: scratch / "card"}
        record = _Record(files={name: _Fingerprint.of(file) for name, file in wanted.items()})
        changed = {
            name: file
            for name, file in wanted.items()
            if not _is_there(service, listing, name, record, earlier)
        }
        foreign = sorted((changed.keys() & listing.files.keys()) - ours)
        if foreign and not force:
            raise UsageError(
                f"{address} has {len(foreign)} other files of the same names that rollbook did not "
                f"publish, such as {foreign[0]}; publish elsewhere, or replace them with --force"
            )
        if has_readme and CARD_BESIDE_README in changed:
            note(f"{README_FILE} is not rollbook's to write, so the card is {CARD_BESIDE_README}")
        obsolete, revision = ours - wanted.keys(), listing.revision
        is_tidy = not any(name.startswith(UPLOADS) for name in listing.files)
        if changed or obsolete or record != earlier or not is_tidy:
            if states != [file_states(file) for file in files.values()]:
                raise DataError("the files changed while they were read; nothing was published")
            unsettled = dict.fromkeys([*changed, *obsolete])
            claim = _Record(is_complete=False, files=record.files | unsettled)
            for name, each in {"record": record, "claim": claim}.items():
                write_json(scratch / name, each.model_dump())
            with_record = changed | {PUBLICATION_FILE: scratch / "record"}
            revision = service.commit(listing, with_record, obsolete, scratch / "claim")
        if tag:
            service.tag(tag, revision)
        size = sum(file.stat().st_size for file in changed.values())
    return Published(sorted(changed), sorted(obsolete), size, revision)


def _holds(service: Service, listing: Listing, name: str, content: _Fingerprint) -> bool:
    """Compare a remote file with some content: by its size alone, if it has no checksum."""
    if (there := listing.files.get(name)) is None or there.size != content.size:
        return False
    if there.checksum in content.checksums:  # which spares the request
        return True
    return service.checksum(name, listing) in ("", *content.checksums)


def _is_there(
    service: Service, listing: Listing, name: str, now: _Record, earlier: _Record
) -> bool:
    """Go by the service's checksum, and where it has none by the record of the last publication."""
    if (content := now.files[name]) is None or not _holds(service, listing, name, content):
        return False
    return earlier.files.get(name) == content or bool(service.checksum(name, listing))


def _read_record(service: Service, listing: Listing, scratch: Path) -> _Record:
    if PUBLICATION_FILE not in listing.files:
        return _Record()
    if listing.files[PUBLICATION_FILE].size > MAX_BYTES:
        raise DataError(
            f"{service.address}: {PUBLICATION_FILE} is past the limit of {MAX_BYTES} bytes"
        )
    (file := scratch / PUBLICATION_FILE).touch()
    service.download(PUBLICATION_FILE, listing, file)
    try:
        document: Any = read_json(file, DataError, MAX_BYTES)
        check_format_version(document, FORMAT_VERSION, file)
        return _Record.model_validate(document)
    except (DataError, ValidationError) as error:
        cause = str(error).replace(str(file), PUBLICATION_FILE).partition("\n")[0]
        raise DataError(
            f"{service.address}: its {PUBLICATION_FILE} cannot be read: {cause}"
        ) from None
