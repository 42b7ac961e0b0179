"""The summary of a 100,000-file replay folder against opening its records."""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from record import publish, timed

import rollbook
from rollbook.data.formats.yarr.layout import INDEX_FILE, INFO_FILE
from rollbook.data.formats.yarr.writer import write_replay


def summary_seconds() -> dict[str, float]:
    records = (
        {"image": np.zeros((3, 16, 16), np.uint8), "episode_idx": demo, "initial_frame": frame}
        | {"terminal": terminal}
        for demo in range(1000)
        for frame in range(0, 250, 10)
        for terminal in (0, 0, 1, -1)
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_replay(folder, records)
        _, baseline = timed(
            lambda: [len(pickle.loads(f.read_bytes())) for f in folder.glob("*.replay")]
        )
        seconds = {"unpickling_every_record": baseline}
        seconds["summary"] = timed(partial(rollbook.inspect, folder))[1]
        for file, case in {INDEX_FILE: "without_index", INFO_FILE: "without_either"}.items():
            (folder / file).unlink()
            seconds[case] = timed(partial(rollbook.inspect, folder))[1]
    return {case: round(value, 2) for case, value in seconds.items()}


if __name__ == "__main__":
    publish("replay", {"seconds": summary_seconds()})
