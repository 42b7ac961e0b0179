"""Write a TFDS folder, one episode at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rollbook.core.documents import write_json
from rollbook.data.formats.rlds.entries import Entry, describe
from rollbook.data.formats.rlds.example import EncodedExample
from rollbook.data.formats.rlds.tfrecord import write_record

VERSION = "1.0.0"
SHARD_BYTES = 128 * 1024 * 1024


@dataclass
class Shard:
    """A file of records."""

    split: str
    path: Path
    length: int  # records
    size: int  # bytes of their payloads


class RldsWriter:
    """Writes `out/1.0.0`."""

    def __init__(self, out: Path, name: str) -> None:
        self._folder, self._name = out / VERSION, name
        self._folder.mkdir()
        self.features: dict[str, Any] = {}  # as `features.json` describes them
        self.shards: list[Shard] = []
        self._open: dict[str, int] = {}  # by split, the shard that takes the next record

    def add(self, split: str, features: Mapping[str, Entry]) -> tuple[int, int, int]:
        """Append an episode. Give its shard's index, and its payload's offset and size there."""
        self.features = self.features or describe(features)
        values = {key: entry.values for key, entry in features.items()}
        with EncodedExample(values, self._folder) as example:
            number = self._open.get(split)
            if number is None or self.shards[number].size + example.size > SHARD_BYTES:
                number = self._open[split] = len(self.shards)
                self.new_shard(split)
            shard = self.shards[number]
            with shard.path.open("ab") as file:
                offset = write_record(file, example.size, example)
        shard.length += 1
        shard.size += example.size
        return number, offset, example.size

    def new_shard(self, split: str, length: int = 0, size: int = 0) -> Shard:
        """Add a shard to a split. The caller fills its file."""
        self.shards.append(Shard(split, self._folder / str(len(self.shards)), length, size))
        return self.shards[-1]

    def end_shards(self) -> None:
        """Let the next episodes begin new shards."""
        self._open.clear()

    def finish(self, description: str) -> None:
        """Name the shards, whose number is now known, and describe the dataset."""
        splits = []
        for split in sorted({shard.split for shard in self.shards}):
            own = [shard for shard in self.shards if shard.split == split]
            for index, shard in enumerate(own):
                name = f"{self._name}-{split}.tfrecord-{index:05d}-of-{len(own):05d}"
                shard.path = shard.path.rename(self._folder / name)
            splits.append(
                {
                    "name": split,
                    "filepathTemplate": "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}",
                    "numBytes": str(sum(shard.size for shard in own)),
                    "shardLengths": [str(shard.length) for shard in own],
                }
            )
        about = {"name": self._name, "version": VERSION, "description": description}
        write_json(self._folder / "features.json", self.features)
        write_json(
            self._folder / "dataset_info.json", about | {"fileFormat": "tfrecord", "splits": splits}
        )
