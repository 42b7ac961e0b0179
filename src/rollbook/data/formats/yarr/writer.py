"""Write chains of records as a replay folder."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.data.formats.yarr.layout import FINAL, INDEX_FILE, INFO_FILE, SUFFIX, Index
from rollbook.data.formats.yarr.pickles import write_pickle


def write_replay(
    out: Path, records: Iterable[dict[str, Any]], only_indexed: Collection[str] = ()
) -> None:
    """Number the records, and write both side files. The index leaves final records out."""
    terminals: list[int] = []
    index: Index = {}
    for number, record in enumerate(records):
        write_pickle(
            out / f"{number}{SUFFIX}", {k: v for k, v in record.items() if k not in only_indexed}
        )
        terminals.append(record["terminal"])
        if record["terminal"] != FINAL:
            frames = index.setdefault(record["episode_idx"], {})
            frames.setdefault(record["initial_frame"], []).append(number)
    np.save(out / INFO_FILE, np.array(terminals, np.int8))
    write_pickle(out / INDEX_FILE, index)
