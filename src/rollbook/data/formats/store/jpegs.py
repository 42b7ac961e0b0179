"""A camera's frames as JPEG files in a zarr array of bytes, any of which is read by itself."""

import functools
from pathlib import Path

import numpy as np

from rollbook.core.documents import read_json
from rollbook.core.episode import Array
from rollbook.core.errors import DataError
from rollbook.data.formats.store import codecs
from rollbook.data.formats.store.growing import MAX_CHUNK_ROWS


class JpegArray:
    """An array of `count` rows."""

    def __init__(self, store: Path, name: str, count: int) -> None:
        self._folder = store / name
        header = read_json(self._folder / ".zarray", DataError)
        wanted = {"shape": [count], "filters": [codecs.FILES], "compressor": None}
        try:
            (self._rows,) = header["chunks"]
            fits = (
                header == header | wanted
                and type(self._rows) is int
                and 0 < self._rows <= MAX_CHUNK_ROWS
            )
        except (LookupError, TypeError, ValueError):
            fits = False
        if not fits:
            raise DataError(f"{store}: {name} is not an array of {count} JPEG files")
        self._spans = functools.lru_cache(1024)(self._find_spans)

    def read(self, start: int, stop: int, *, keep: bool = True) -> Array:
        """Give the files of rows `start` to `stop`, as bytes."""
        files = np.empty(stop - start, object)
        for index in range(start // self._rows, -(-stop // self._rows)):
            first, path = index * self._rows, self._folder / str(index)
            try:
                with path.open("rb", buffering=0) as chunk:
                    for row in range(max(start, first), min(stop, first + self._rows)):
                        place, length = self._spans(path)[row - first].tolist()
                        chunk.seek(place)
                        files[row - start] = chunk.read(length)
            except FileNotFoundError:
                raise DataError(f"the chunk {path} is missing") from None
            except (OSError, ValueError) as error:
                raise DataError(f"the chunk {path} is damaged: {error}") from None
        return files

    def _find_spans(self, path: Path) -> Array:
        with path.open("rb", buffering=0) as chunk:
            return codecs.file_spans(chunk, self._rows)
