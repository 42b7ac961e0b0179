"""What a job keeps of its work on each episode, so that no later job has to redo it.

A job writes one table: a zip file outside its artifact, with an entry for each piece of work. An
entry's key is a digest of all that went into it. It holds a value, and may name files of the
artifact, which the next one links to. Nothing depends on a table: what it lacks is computed.
"""

import functools
import io
import json
import pickle
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.artifacts.staging import link_or_copy
from rollbook.core.digests import FileDigests, digest_of

_ABOUT = "about.json"
_DAMAGE = (OSError, zipfile.BadZipFile, KeyError, ValueError)
# All that the pickles of numpy's arrays and numbers name.
_NUMPY = (
    *(np.ndarray, np.dtype, np.float32().__reduce__()[0]),
    *(np.empty(1).__reduce_ex__(protocol)[0] for protocol in (4, 5)),
)


class Found(NamedTuple):
    """A piece of kept work."""

    value: Any
    folder: Path  # of the artifact that holds its files
    files: Sequence[str]


class Table:
    """A finished table, with the folder of the artifact that it was written for."""

    def __init__(self, path: Path, folder: Path) -> None:
        self.path, self.folder = path, folder
        self._whole: dict[str, bool] = {}
        self.verified: dict[str, str] = {}  # the digests of the files that are as they were

    def __reduce__(self) -> tuple[type, tuple[Path, Path]]:
        return Table, (self.path, self.folder)

    @functools.cached_property
    def about(self) -> dict[str, Any]:
        """What its job said of itself. Empty if the table is absent or damaged."""
        with suppress(*_DAMAGE):
            return dict(json.loads(self.archive.read(_ABOUT)))
        return {}

    @functools.cached_property
    def archive(self) -> zipfile.ZipFile:
        """The open file."""
        return zipfile.ZipFile(self.path)

    @functools.cached_property
    def _digests(self) -> FileDigests:
        return FileDigests(self.folder)

    def has_whole(self, name: str) -> bool:
        """Tell whether a file of the artifact, or each file of a folder in it, is unchanged."""
        if name not in self._whole:
            known: dict[str, str] = self.about["files"]
            names = [name] if name in known else [n for n in known if n.startswith(f"{name}/")]
            self._whole[name] = False
            with suppress(OSError):
                found = {each: self._digests.of(self.folder / each) for each in names}
                if names and found.items() <= known.items():
                    self._whole[name] = True
                    self.verified |= found
        return self._whole[name]


class KeptWork:
    """Looks work up in earlier tables, and writes a job's own. Without a path, it does neither."""

    def __init__(
        self, path: Path | None = None, earlier: Sequence[Table] = (), span: range | None = None
    ) -> None:
        """A job with a `span` is a part, and does only the costly work of those episodes."""
        self._path, self._earlier, self.span = path, earlier, span
        self._archive: zipfile.ZipFile | None = None
        self._kept: set[str] = set()
        self.used: set[Table] = set()  # those that work was taken from

    def __bool__(self) -> bool:
        """Tell whether work is kept at all. If not, keys need not be computed."""
        return self._path is not None

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """A worker process gets a copy to look things up in."""
        return KeptWork, (self._path, self._earlier, self.span)

    def __contains__(self, key: str) -> bool:
        return key in self._tables

    @staticmethod
    def key(*causes: object) -> str:
        """Name a piece of work by the JSON values that decide it."""
        return digest_of(causes)[:32]

    def find(self, key: str, types: Iterable[type] = ()) -> Found | None:
        """Give the work under `key`, if its files are whole.

        Its value may hold Python's plain types, numpy's, and instances of `types`.
        """
        for table in self._tables.get(key, ()):
            with suppress(*_DAMAGE, pickle.UnpicklingError):
                value, files = _Unpickler(table.archive.read(key), types).load()
                if all(map(table.has_whole, files)):
                    self.used.add(table)
                    return Found(value, table.folder, files)
        return None

    def keep(self, key: str, value: object, files: Iterable[str] = ()) -> None:
        """Put work into this job's table. `files` are files or folders of its artifact."""
        if self._path is not None and key not in self._kept:
            self._kept.add(key)
            self.used.update(self._tables.get(key, ()))  # a worker process may have found it
            self._writing().writestr(key, pickle.dumps((value, list(files)), 5))

    def link(self, found: Found, name: str, target: Path) -> None:
        """Make one of the files of some kept work a file of this job's artifact too."""
        target.parent.mkdir(parents=True, exist_ok=True)
        link_or_copy(found.folder / name, target)

    def known_digests(self) -> dict[tuple[int, int], str]:
        """Give the digests of the files that were verified, by their device and inode."""
        files = (
            (t.folder / name, digest) for t in self.used for name, digest in t.verified.items()
        )
        return {((stat := file.stat()).st_dev, stat.st_ino): digest for file, digest in files}

    def save(self, about: Mapping[str, Any]) -> None:
        """Let this job's table replace the last. `about` has the digests of the `files`."""
        if self._path is not None:
            with self._writing() as archive:
                archive.writestr(_ABOUT, json.dumps(about))
            self._partial.replace(self._path)

    def close(self) -> None:
        """Discard a table that was not saved."""
        if self._archive:
            with suppress(OSError):  # such as a full disk, which has ended the job
                self._archive.close()
            self._partial.unlink(missing_ok=True)

    @functools.cached_property
    def _tables(self) -> dict[str, list[Table]]:
        tables: dict[str, list[Table]] = {}
        for table in self._earlier:
            for key in table.archive.namelist():
                tables.setdefault(key, []).append(table)
        return tables

    @property
    def _partial(self) -> Path:
        return Path(f"{self._path}.partial")

    def _writing(self) -> zipfile.ZipFile:
        if self._archive is None:
            self._partial.parent.mkdir(parents=True, exist_ok=True)
            self._archive = zipfile.ZipFile(self._partial, "w")
        return self._archive


NO_WORK = KeptWork()


class _Unpickler(pickle.Unpickler):
    """Builds the given types and numpy's, and calls nothing else."""

    def __init__(self, content: bytes, types: Iterable[type]) -> None:
        super().__init__(io.BytesIO(content))
        allowed: Any = (*_NUMPY, *types)
        self._allowed = {(each.__module__, each.__qualname__): each for each in allowed}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in self._allowed:
            raise pickle.UnpicklingError(f"{module}.{name} is not expected")
        return self._allowed[module, name]
