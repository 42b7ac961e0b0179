"""An artifact, or somebody else's dataset, as the input or the output of a job."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rollbook.core.content import content_digest
from rollbook.core.errors import DataError, UsageError
from rollbook.core.manifest import KEY_LENGTH, Origin, digest_of, manifest_path, read_manifest
from rollbook.core.ownership import damage
from rollbook.data.fields import Described, Fields, described
from rollbook.data.formats.hdf5.finding import companions


class Artifact(NamedTuple):
    """A folder, and the key that it has once it is up to date."""

    path: Path
    key: str
    is_outside: bool = False  # a dataset that no job makes, whose key is the digest of its files
    fields: Fields = Fields()  # what its user says of a dataset, which is in its readers' keys

    @classmethod
    def outside(cls, path: Path) -> "Artifact":
        """Take somebody else's dataset as it is."""
        return cls(path, _outside_digest(path)[:KEY_LENGTH], is_outside=True)

    @classmethod
    def at(cls, path: Path) -> "Artifact":
        """Take a finished artifact as it is."""
        if not path.is_dir():
            raise UsageError(f"{path} {'is not a folder' if path.exists() else 'does not exist'}")
        return cls(path, read_manifest(path).key)

    @property
    def manifest(self) -> Path:
        """The file that Snakemake knows it by."""
        return manifest_path(self.path, self.key)

    @property
    def described(self) -> Path | Described:
        """Its path, to be opened with its fields."""
        return described(self.path, self.fields)

    @property
    def paths(self) -> Sequence[Path]:
        """All that holds its data."""
        return [self.path, *(companions(self.path) if self.is_outside else ())]

    def is_whole(self, *, checks_digests: bool = False) -> bool:
        """Whether it has its manifest, and each file the size or the digest that it had.

        Whether it is also current is for `Freshness` to say.
        """
        return self.manifest.exists() and not damage(self.path, checks_digests=checks_digests)

    def chain(self, *, checks_files: bool, fresh: bool = True) -> dict[str, Origin]:
        """Make sure that the artifact is what its key names, and give it with its lineage.

        `checks_files` holds an artifact's files against its manifest. Without `fresh`, an outside
        dataset is not read again while its files are untouched.
        """
        if self.is_outside:
            digest = _outside_digest(self.path, fresh=fresh)
            if not digest.startswith(self.key):
                raise DataError(f"{self.path} changed during the run; start it again")
            return {self.key: Origin.outside(digest)}
        manifest = read_manifest(self.path)
        if manifest.key != self.key:
            raise DataError(f"{self.path} is out of date; build it first")
        if checks_files and (faults := manifest.faults(self.path)):
            raise DataError(
                f"{self.path} was changed after it was written ({faults[0]}); "
                "restore it, or build it again with `rollbook run --verify`"
            )
        return manifest.chain


def _outside_digest(path: Path, *, fresh: bool = False) -> str:
    """Digest a dataset together with the files beside it that its reader takes labels from."""
    digests = [content_digest(each, fresh=fresh) for each in (path, *companions(path))]
    return digest_of(digests) if digests[1:] else digests[0]
