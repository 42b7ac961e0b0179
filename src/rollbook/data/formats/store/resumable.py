"""A store that is written out of sight, and goes on from an earlier store or a killed try."""

import shutil
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from rollbook.artifacts.staging import link_tree, replacing, sync_tree
from rollbook.core.documents import read_json
from rollbook.core.errors import DataError
from rollbook.data.formats.store.layout import ImageLayout
from rollbook.data.formats.store.writer import StoreWriter

FIRST_SAVE_SECONDS = 1.0
WORK_FOR_EACH_SAVE = 50  # saving takes no more than one part in this many of the time


class ResumableStore:
    """Holds a store in `resume` until it is whole. Its bytes do not show where it was taken up."""

    def __init__(
        self, resume: Path, layout: ImageLayout = "chw", earlier: Path | None = None, same: int = 0
    ) -> None:
        """Without a killed try's work, it starts with the first `same` episodes of `earlier`."""
        self._folder, self._note = resume / "store", resume / "finished"
        self.writer = self._resume(layout) or self._begin(layout, earlier if same else None, same)
        self._due_at = time.monotonic() + FIRST_SAVE_SECONDS
        if self.writer.episodes:
            print(f"keeping {self.writer.episodes} finished episodes", file=sys.stderr)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Keep nothing of a try that saved nothing, or that would fail in the same way again."""
        if error and (isinstance(error, DataError) or not self._note.exists()):
            self._discard()

    def save_if_due(self) -> None:
        """Call between episodes: now and then, it makes them outlive a kill or a power cut."""
        if (start := time.monotonic()) >= self._due_at:
            self.writer.flush()
            sync_tree(self._folder)
            with replacing(self._note) as file:
                file.write(b"%d" % self.writer.episodes)
            self._due_at = start + WORK_FOR_EACH_SAVE * (time.monotonic() - start)

    def finish(
        self,
        out: Path,
        attributes: Mapping[str, Any],
        array_attributes: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        """Fill `out`. Its own copy stays, in case the job is killed before its very end."""
        self.writer.finish(attributes, array_attributes)
        link_tree(self._folder, out)

    def _discard(self) -> None:
        self._note.unlink(missing_ok=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _resume(self, layout: ImageLayout) -> StoreWriter | None:
        with suppress(DataError):
            return StoreWriter(self._folder, layout, keep=read_json(self._note, DataError))
        return None

    def _begin(self, layout: ImageLayout, earlier: Path | None, same: int) -> StoreWriter:
        self._discard()
        if earlier:
            # Plain copies, without modes: DVC may have made these files read-only links.
            for file in (each for each in earlier.rglob("*") if each.is_file()):
                copy = self._folder / file.relative_to(earlier)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
        return StoreWriter(self._folder, layout, keep=same)
