"""A store that is built in a side folder, and can resume an earlier store or a killed job."""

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
    """Builds a store in the folder `resume`. Resuming does not change its bytes."""

    def __init__(
        self, resume: Path, layout: ImageLayout = "chw", earlier: Path | None = None, same: int = 0
    ) -> None:
        """Resume a killed job, or else start with the first `same` episodes of `earlier`."""
        self._folder, self._note = resume / "store", resume / "finished"
        self.writer = self._resume(layout) or self._begin(layout, earlier if same else None, same)
        self._due_at = time.monotonic() + FIRST_SAVE_SECONDS
        if self.writer.episodes:
            print(f"keeping {self.writer.episodes} finished episodes", file=sys.stderr)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """After an error, discard the work if none was saved or the data itself is at fault."""
        if error and (isinstance(error, DataError) or not self._note.exists()):
            self._discard()

    def save_if_due(self) -> None:
        """Now and then, sync the episodes so far to disk. Call it between episodes."""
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
        """Link the finished store into `out`. The side folder stays until the job has ended."""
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
            link_tree(earlier, self._folder)  # the writer replaces files, and writes into none
        return StoreWriter(self._folder, layout, keep=same)
