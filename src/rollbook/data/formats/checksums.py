"""Tell whether an episode is the same as before, mostly without decoding its pictures."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.core import lazy
from rollbook.core.dataset import Dataset
from rollbook.core.digests import cached, digest_of, list_files, state_of
from rollbook.core.episode import Episode, Flags
from rollbook.core.errors import DataError
from rollbook.core.feature import Feature
from rollbook.core.names import Aliased
from rollbook.core.provenance import Provenance
from rollbook.core.registry import FORMATS
from rollbook.data.fields import fields_of
from rollbook.data.formats.blocks import LARGEST_BLOCK
from rollbook.data.formats.merging import layout_of

# The classes that an episode is made of, for `KeptWork.find`.
EPISODE_TYPES = (Episode, Flags, Feature, Provenance, Aliased)
_VERSION = 2  # raise it when a reader gives other episodes or checksums for the same files
_GROUP = 64  # episodes whose checksums are cached together
_LENGTH = 24  # hexadecimal digits
_APART = ("frames", "features", "provenance", "split")


class Checksum(NamedTuple):
    """An episode's digests. Equal ones mean equal content, and the reverse need not hold."""

    numbers: str  # all but the rest of these
    place: str  # its provenance and its split
    pictures: dict[str, str]  # by camera, of their stored bytes
    layout: str  # the types and shapes among `numbers`


class Checksums:
    """The checksums of a dataset's episodes. The user's cache keeps them until a file changes."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._group = functools.lru_cache(16)(self._read_group)
        self._single = functools.lru_cache(LARGEST_BLOCK)(self._compute)

    def __getitem__(self, index: int) -> Checksum:
        """Give an episode's checksums, or raise the `DataError` of one that cannot be read."""
        if self._state is None:
            return self._single(index)
        return self._group(index // _GROUP)[index % _GROUP] or self._compute(index)

    @functools.cached_property
    def _state(self) -> str | None:
        """Name the files as they are now, and how they are read. None if that cannot be told."""
        dataset = self._dataset
        if not dataset.opened_at or FORMATS.source_of(dataset.format):
            return None
        path = Path(dataset.path)
        files = [path] if path.is_file() else [path / name for name in list_files(path)]
        state = state_of([*files, *dataset.files_beside()], dataset.opened_at)
        return state and digest_of([_VERSION, state, fields_of(dataset).model_dump(mode="json")])

    @functools.cached_property
    def _schema(self) -> str:
        return checksum_of(self._dataset.features)

    def _read_group(self, number: int) -> list[Checksum | None]:
        def compute() -> bytes:
            indices = range(len(self._dataset))[number * _GROUP :][:_GROUP]
            return json.dumps(list(map(self._if_readable, indices))).encode()

        rows = json.loads(cached(["checksums", self._state, number], compute))
        return [row and Checksum(*row) for row in rows]

    def _if_readable(self, index: int) -> Checksum | None:
        try:
            return self._compute(index)
        except DataError:
            return None

    def _compute(self, index: int) -> Checksum:
        dataset = self._dataset
        episode = dataset.lazy_episode(index, cameras=())
        return Checksum(
            checksum_of([self._schema, numbers_of(episode)]),
            checksum_of([episode.provenance and episode.provenance.as_text(), episode.split]),
            {
                camera: checksum_of(
                    [episode.rows, len(episode), dataset.stored_pictures(index, camera)]
                )
                for camera in dataset.cameras
            },
            checksum_of(repr(layout_of(episode))),
        )


def numbers_of(episode: Episode) -> dict[str, Any]:
    """Give all of an episode but its frames, its features, its provenance and its split."""
    return {name: value for name, value in vars(episode).items() if name not in _APART}


def checksum_of(value: Any) -> str:
    """Hash arrays, texts, numbers, and any mappings, sequences and dataclasses of those."""
    digest = hashlib.sha256()
    _add(digest, value)
    return digest.hexdigest()[:_LENGTH]


def _add(digest: Any, value: Any) -> None:
    if value is None or isinstance(value, str | int | float | np.generic | np.dtype):
        digest.update(f"{value!r},".encode())
    elif isinstance(value, bytes):
        digest.update(b"%d bytes" % len(value) + value)
    elif isinstance(value, np.ndarray | lazy.LazyRows):
        digest.update(f"{value.dtype.str}{value.shape}".encode())
        rows: Any = value
        for piece in lazy.pieces(rows) if lazy.is_lazy(rows) else [rows]:
            _add(digest, piece.tolist()) if piece.dtype == object else digest.update(
                piece.tobytes()
            )
    elif isinstance(value, Mapping | list | tuple) or dataclasses.is_dataclass(value):
        named = vars(value) if dataclasses.is_dataclass(value) else value
        digest.update(b"{" if isinstance(named, Mapping) else b"[")
        for item in named:
            _add(digest, item)
            if isinstance(named, Mapping):
                _add(digest, named[item])
        digest.update(b"]")
    else:
        digest.update(f"{value!r},".encode())
