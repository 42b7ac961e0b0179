"""What the store's own array headers save a short collection, against headers made by zarr."""

import tempfile
from pathlib import Path
from unittest import mock

import numcodecs
import zarr
from record import publish, timed

import rollbook
from rollbook.data.formats.store.growing import GrowingArray

TASKS = ("reach-v3", "handle-press-v3", "drawer-open-v3")
ROUNDS = 7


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


def main() -> None:
    own, by_zarr = [], []
    for _ in range(ROUNDS):
        own.append(timed(collect_all)[0])
        with mock.patch.object(GrowingArray, "_write_header", header_by_zarr):
            by_zarr.append(timed(collect_all)[0])
    publish("store_headers", {"zarr_over_own": round(min(by_zarr) / min(own), 2)})


if __name__ == "__main__":
    main()
