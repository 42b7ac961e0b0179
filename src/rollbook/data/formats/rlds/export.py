"""Export datasets as RLDS."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rollbook.artifacts.kept_work import Found
from rollbook.data.formats.blocks import Place
from rollbook.data.formats.rlds.schema import Schema
from rollbook.data.formats.rlds.shards import split_names
from rollbook.data.formats.rlds.stored import StoredExample
from rollbook.data.formats.rlds.tfrecord import Record
from rollbook.data.formats.rlds.writer import VERSION, RldsWriter, Shard
from rollbook.data.formats.stream import EpisodeStream


class _Block(NamedTuple):
    """What was written for a block of episodes."""

    key: str
    shards: list[Shard]
    records: list[tuple[int, int, int]]  # each episode's: which of the shards, offset and size
    picture_keys: list[str]  # each episode's


def export_rlds(
    episodes: EpisodeStream, out: Path, *, name: str, jpeg_quality: int | None
) -> dict[str, Any]:
    """Write the episodes to `out/1.0.0`. Without a quality, new pictures are PNG."""
    episodes.is_for_mixing = True
    schema, order = Schema(episodes, jpeg_quality), list[str]()
    exporter = _Exporter(episodes, schema, RldsWriter(out, name), jpeg_quality)
    for places in episodes.blocks():
        exporter.add(places)
        order += [place.split for place in places]
    exporter.finish()
    if episodes.work.span is None:
        notes = schema.notes()._replace(order=() if episodes.is_collected else tuple(order))
        notes.write(out / VERSION)
        episodes.statistics.write(out / VERSION)
    return {"name": name}


class _Exporter:
    """Links the shards of a block that is unchanged, and otherwise reuses its encoded pictures."""

    def __init__(
        self, stream: EpisodeStream, schema: Schema, writer: RldsWriter, quality: int | None
    ) -> None:
        self._stream, self._schema, self._writer, self._quality = stream, schema, writer, quality
        self._work, self._blocks = stream.work, list[_Block]()
        stated = (split for dataset in stream.datasets for split in dataset.splits or ())
        self._names = split_names(["train", "val", *stated])

    def add(self, places: Sequence[Place]) -> None:
        """Write a block's episodes to shards of their own."""
        stream, work = self._stream, self._work
        splits = [self._names[place.split] for place in places]
        key = stream.key_of(
            places, "shards", places[0].position, splits, self._quality, sorted(stream.copied)
        )
        cameras = self._schema.encoded_cameras
        picture_keys = [stream.pictures_key([place], cameras, self._quality) for place in places]
        if work.span and (key in work or (cameras and all(each in work for each in picture_keys))):
            return
        first = len(self._writer.shards)
        if found := work.find(key):
            records = self._link(places, found)
        else:
            records = []
            for place, split, pictures in zip(places, splits, picture_keys, strict=True):
                shard, offset, size = self._write(
                    place, split, work.find(pictures) if cameras else None
                )
                records.append((shard - first, offset, size))
        self._writer.end_shards()
        self._blocks.append(_Block(key, self._writer.shards[first:], records, picture_keys))

    def finish(self) -> None:
        """Give the shards their last names, and keep those for the next export."""
        self._writer.finish("Robot episodes, exported by rollbook.")
        for key, shards, records, picture_keys in self._blocks:
            files = [f"{VERSION}/{shard.path.name}" for shard in shards]
            counts = [(shard.split, shard.length, shard.size) for shard in shards]
            self._work.keep(key, (counts, records, self._writer.features), files)
            for pictures, (shard, offset, size) in zip(picture_keys, records, strict=True):
                self._work.keep(
                    pictures, (offset, size, self._schema.encoded_cameras), [files[shard]]
                )

    def _link(self, places: Sequence[Place], found: Found) -> list[tuple[int, int, int]]:
        counts, records, features = found.value
        self._writer.features = self._writer.features or features
        for name, (split, length, size) in zip(found.files, counts, strict=True):
            self._work.link(found, name, self._writer.new_shard(split, length, size).path)
        for place in places:  # for the statistics
            self._stream.read(place, cameras=())
        return list(records)

    def _write(self, place: Place, split: str, found: Found | None) -> tuple[int, int, int]:
        """Write an episode's record. `found` is an earlier record that has its pictures."""
        images = {}
        if found:
            offset, size, keys = found.value
            record = Record(found.folder / found.files[0], 0, offset, size)
            example = StoredExample(record)
            images = {camera: _images_in(example, record, key) for camera, key in keys.items()}
        episode = self._stream.read(place, cameras=self._stream.cameras - images.keys())
        entries = self._schema.entries(episode, episode_id=place.position, images=images)
        return self._writer.add(split, entries)


def _images_in(example: StoredExample, record: Record, key: str) -> Iterator[bytes]:
    places: Any = example.places(key, 1)
    for row in range(len(places.spans)):
        yield from places.read(record, slice(row, row + 1))
