"""Write a TFDS folder, one episode at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rollbook.core.documents import write_json
from rollbook.data.formats.rlds.entries import Entry, describe
from rollbook.data.formats.rlds.example import EncodedExample
from rollbook.data.formats.rlds.tfrecord import write_record

VERSION = "1.0.0"
SHARD_BYTES = 128 * 1024 * 1024


def write_rlds(
    out: Path, name: str, description: str, episodes: Iterable[tuple[str, Mapping[str, Entry]]]
) -> None:
    """Write (split, features) pairs to `out/1.0.0`."""
    folder = out / VERSION
    folder.mkdir()
    splits: dict[str, _Split] = {}
    for split, features in episodes:
        if not splits:
            write_json(folder / "features.json", describe(features))
        if split not in splits:
            splits[split] = _Split(folder / f"{name}-{split}.tfrecord")
        values = {key: entry.values for key, entry in features.items()}
        with EncodedExample(values, folder) as example:
            splits[split].add(example)
    for shards in splits.values():
        shards.finish()
    info = {
        "name": name,
        "version": VERSION,
        "description": description,
        "fileFormat": "tfrecord",
        "splits": [
            {
                "name": split,
                "filepathTemplate": "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}",
                "numBytes": str(sum(shards.sizes)),
                "shardLengths": [str(length) for length in shards.lengths],
            }
            for split, shards in sorted(splits.items())
        ],
    }
    write_json(folder / "dataset_info.json", info)


@dataclass
class _Split:
    stem: Path
    lengths: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)

    def add(self, example: EncodedExample) -> None:
        if not self.sizes or self.sizes[-1] + example.size > SHARD_BYTES:
            self.lengths.append(0)
            self.sizes.append(0)
        with self._path(len(self.sizes) - 1).open("ab") as file:
            write_record(file, example.size, example)
        self.lengths[-1] += 1
        self.sizes[-1] += example.size

    def finish(self) -> None:
        """Put the number of shards, now known, into their names."""
        for index in range(len(self.sizes)):
            self._path(index).rename(f"{self._path(index)}-of-{len(self.sizes):05d}")

    def _path(self, index: int) -> Path:
        return Path(f"{self.stem}-{index:05d}")
