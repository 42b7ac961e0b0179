"""An artifact, or somebody else's dataset, as the input or the output of a job."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from rollbook.artifacts.manifest import Origin, manifest_path, read_manifest
from rollbook.artifacts.ownership import damage
from rollbook.core.digests import KEY_LENGTH, content_digest, digest_of
from rollbook.core.errors import DataError, UsageError
from rollbook.data.fields import DataPath, Described, Fields, FieldsLike, described, fields_of
from rollbook.data.formats.hdf5.finding import companions
from rollbook.data.opening import artifact_folder, locate
from rollbook.data.remote.cache import pin_of
from rollbook.data.remote.fetching import fetched

if TYPE_CHECKING:
    from rollbook.stages.job import Job


@dataclass(frozen=True)
class Artifact:
    """A folder, and the key that it has once it is up to date."""

    path: Path
    key: str
    is_outside: bool = False  # a dataset that is known by its bytes, and that no job here makes
    fields: Fields = Fields()  # noqa: RUF009 - what its user says of it; they are frozen
    format: str = ""  # of a dataset from outside
    tasks: tuple[str, ...] = ()  # whose simulators made its episodes, if that is known
    maker: "Job | None" = field(default=None, compare=False, repr=False)  # within a project

    @classmethod
    def source(cls, path: DataPath, fields: FieldsLike = None) -> "Artifact":
        """Take a dataset at a user's path or URL.

        If rollbook wrote it and no byte has changed since, it has its manifest's key and lineage.
        Otherwise, and if it was fetched from a URL, its key is the digest of its files.
        """
        local, stated = fetched(path), fields_of(path, fields)
        format, found = locate(local)
        with suppress(DataError):
            if not pin_of(local) and (folder := artifact_folder(local)):
                manifest = read_manifest(folder)
                if content_digest(folder) == manifest.digest:
                    task = manifest.summary.get("task")
                    return cls(folder, manifest.key, True, stated, format, (task,) if task else ())
        return cls(found, _outside_digest(found)[:KEY_LENGTH], True, stated, format)

    @classmethod
    def folder(cls, path: Path) -> "Artifact":
        """Take any folder at a user's path, under a key as `source` gives it."""
        with suppress(DataError):
            manifest = read_manifest(path)
            if not pin_of(path) and manifest.digest == content_digest(path):
                return cls(path, manifest.key, True)
        return cls(path, _outside_digest(path)[:KEY_LENGTH], True)

    @classmethod
    def at(cls, path: Path) -> "Artifact":
        """Take a finished artifact as it is."""
        if not path.is_dir():
            raise UsageError(f"{path} {'is not a folder' if path.exists() else 'does not exist'}")
        manifest = read_manifest(path)
        task = manifest.summary.get("task")
        return cls(path, manifest.key, tasks=(task,) if task else ())

    @property
    def manifest(self) -> Path:
        """The file that Snakemake knows it by."""
        return manifest_path(self.path, self.key)

    @property
    def described(self) -> Path | Described:
        """The dataset's path, carrying the `fields` that its user stated."""
        return described(self.path, self.fields)

    @property
    def paths(self) -> Sequence[Path]:
        """The artifact's folder, and any files beside it that its reader opens."""
        return [self.path, *(companions(self.path) if self.is_outside else ())]

    def is_whole(self, *, checks_digests: bool = False) -> bool:
        """Whether it has its manifest, and each file the size or the digest that it had.

        Whether it is also current is for `Freshness` to say.
        """
        return self.manifest.exists() and not damage(self.path, checks_digests=checks_digests)

    def chain(self, *, checks_files: bool) -> dict[str, Origin]:
        """Make sure that the artifact is what its key names, and give it with its lineage.

        `checks_files` holds an artifact's files against its manifest. An outside dataset is not
        read again while its files are untouched.
        """
        if self.is_outside:
            digest = _outside_digest(self.path)
            if digest.startswith(self.key):
                return {self.key: Origin.outside(digest, pin_of(self.path))}
            with suppress(DataError):
                manifest = read_manifest(self.path)
                if (manifest.key, manifest.digest) == (self.key, digest):
                    return manifest.chain
            raise DataError(f"{self.path} changed during the run; start it again")
        manifest = read_manifest(self.path)
        if manifest.key != self.key:
            raise DataError(f"{self.path} is out of date; build it first")
        if checks_files and (faults := manifest.faults(self.path, reads_all=False)):
            raise DataError(
                f"{self.path} was changed after it was written ({faults[0]}); "
                "restore it, or build it again with `rollbook run --verify`"
            )
        return manifest.chain


def _outside_digest(path: Path) -> str:
    """Digest a dataset together with the files beside it that its reader takes labels from."""
    digests = [content_digest(each) for each in (path, *companions(path))]
    return digest_of(digests) if digests[1:] else digests[0]
