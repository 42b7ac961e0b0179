"""Write chains of records as a replay folder."""

import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.pickles import pickled
from rollbook.data.formats.yarr.layout import FINAL, INDEX_FILE, INFO_FILE, PACK_FILE, SUFFIX, Index


def write_replay(
    out: Path,
    records: Iterable[dict[str, Any]],
    only_indexed: Collection[str] = (),
    *,
    packed: bool = False,
) -> None:
    """Number the records, and write both side files. The index leaves final records out."""
    terminals: list[int] = []
    index: Index = {}
    with _saving(out, packed=packed) as save:
        for number, record in enumerate(records):
            save(
                f"{number}{SUFFIX}",
                pickled({k: v for k, v in record.items() if k not in only_indexed}),
            )
            terminals.append(record["terminal"])
            if record["terminal"] != FINAL:
                frames = index.setdefault(record["episode_idx"], {})
                frames.setdefault(record["initial_frame"], []).append(number)
    np.save(out / INFO_FILE, np.array(terminals, np.int8))
    (out / INDEX_FILE).write_bytes(pickled(index))


@contextmanager
def _saving(out: Path, *, packed: bool) -> Iterator[Callable[[str, bytes], object]]:
    if not packed:
        yield lambda name, content: (out / name).write_bytes(content)
        return
    # Not compressed, since zlib's bytes differ between its builds. A bare `ZipInfo` has no date.
    with zipfile.ZipFile(out / PACK_FILE, "w") as pack:
        yield lambda name, content: pack.writestr(zipfile.ZipInfo(name), content)
