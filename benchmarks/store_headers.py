"""What the store gains by writing array headers and decoding chunks itself, and not with zarr."""

import tempfile
from pathlib import Path
from unittest import mock

import numcodecs
import zarr
from record import publish, timed

import rollbook
from rollbook.data.formats.store import codecs
from rollbook.data.formats.store.growing import GrowingArray

TASKS = ("reach-v3", "handle-press-v3", "drawer-open-v3")
ROUNDS = 7
READS = 3  # in each round, since the CPU clock ticks only every 10 ms


def header_by_zarr(array: GrowingArray) -> None:
    if (array._folder / ".zarray").exists():
        zarr.open_array(array._folder, mode="r+", zarr_format=2).resize(
            (array.rows, *array._buffer.shape[1:])
        )
        return
    zarr.create_array(
        array._folder,
        shape=(array.rows, *array._buffer.shape[1:]),
        chunks=array._buffer.shape,
        dtype=array._buffer.dtype,
        compressors=numcodecs.Zstd(level=1),
        chunk_key_encoding={"name": "v2", "separator": "/"},
        zarr_format=2,
    )


def collect_all() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for task in TASKS:
            rollbook.collect(task, Path(folder, task))


def read_all(path: Path) -> None:
    for _ in rollbook.Store(path).episodes():
        pass


def reading_ratio() -> float:
    """Open and read a rendered store. zarr is already imported, so its import does not count."""
    own, by_zarr = [], []
    with tempfile.TemporaryDirectory() as folder:
        episodes, frames = Path(folder, "episodes"), Path(folder, "frames")
        rollbook.collect(TASKS[0], episodes, rollbook.CollectConfig(episodes=5))
        rollbook.render(episodes, frames, rollbook.RenderConfig(size=128))
        for _ in range(ROUNDS):
            own.append(timed(lambda: [read_all(frames) for _ in range(READS)])[0])
            with mock.patch.object(codecs, "is_own", return_value=False):
                by_zarr.append(timed(lambda: [read_all(frames) for _ in range(READS)])[0])
    return round(min(by_zarr) / min(own), 2)


def main() -> None:
    own, by_zarr = [], []
    for _ in range(ROUNDS):
        own.append(timed(collect_all)[0])
        with mock.patch.object(GrowingArray, "_write_header", header_by_zarr):
            by_zarr.append(timed(collect_all)[0])
    publish(
        "store_headers",
        {
            "zarr_over_own": round(min(by_zarr) / min(own), 2),
            "reading_zarr_over_own": reading_ratio(),
        },
    )


if __name__ == "__main__":
    main()
