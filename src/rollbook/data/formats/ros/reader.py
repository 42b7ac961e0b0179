"""Read MCAP files and ROS 2 bags, each as one episode."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.display import printable
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError, UsageError
from rollbook.core.feature import TEXT, Feature
from rollbook.core.names import free_name, plain_name
from rollbook.data import hub
from rollbook.data.fields import Fields
from rollbook.data.findings import Finding
from rollbook.data.formats.columns import Column, StepRole
from rollbook.data.formats.notes import as_rate
from rollbook.data.formats.reading import ColumnDataset, StepValues, blaming, first_readable
from rollbook.data.formats.ros import alignment, pictures
from rollbook.data.formats.ros.decoding import decode
from rollbook.data.formats.ros.recording import Topic, read_messages, read_topics
from rollbook.data.formats.ros.streams import (
    Kind,
    Selector,
    Stream,
    messages_at,
    naming,
    read_streams,
)

_EPISODES_KEPT = 256
_EPISODES_TRIED = 20  # for one that shows what the fields hold
_CLOCKS = {"log": "the time at which it was logged", "header": "the stamp in its header"}


class _Sampled(NamedTuple):
    """One recording at the dataset's rate."""

    steps: Array  # nanoseconds
    streams: dict[Selector, Stream]  # with a row of values for each step
    findings: list[Finding]


class RosDataset(ColumnDataset):
    """Recordings, sampled at the topics and the rate that the user's `fields` name."""

    checks = ("timestamps",)

    def __init__(self, recordings: Sequence[Path], path: Path, fields: Fields | None) -> None:
        self.path, self.name = path, plain_name(Path(hub.name_of(path)).stem)
        self._recordings: list[tuple[Path, dict[str, Topic]]] = []
        self.damage: list[str] = []
        for recording in recordings:
            try:
                self._recordings.append((recording, read_topics(recording)))
            except DataError as error:
                self.damage.append(str(error))
        if not self._recordings:
            raise DataError(self.damage[0])
        known = {name for _, topics in self._recordings for name in topics}
        fields = fields or Fields()
        roles = _roles(fields, sorted(known))
        if not fields.rate or all(role == "instruction" for _, role in roles):
            raise self._ask_for_fields(has_topics=bool(roles))
        self.fps, self._clock = as_rate(fields.rate), fields.clock or "log"
        self._rate: float = fields.rate
        self._latched = {Selector.parse(topic, known).topic for topic in fields.latched}
        self.alignment = (
            f"{self._rate:g} steps a second while all topics run; each step has the latest message "
            f"at or before it, by {_CLOCKS[self._clock]}"
        )
        self.metadata = {"alignment": self.alignment}
        self._sampled = functools.lru_cache(_EPISODES_KEPT)(self._sample)
        self._first_pictures = {
            selector: self._first_picture(selector, role) for selector, role in roles
        }
        self._kinds = {selector: self._kind_of(selector, role) for selector, role in roles}
        self._selectors: dict[str, Selector] = {}
        example = first_readable(self._sampled, min(len(self), _EPISODES_TRIED))
        columns = [self._column(selector, role, example) for selector, role in roles]
        self._adopt(columns, None, Fields(channels=fields.channels, action_row=fields.action_row))

    def __len__(self) -> int:
        return len(self._recordings)

    def faults(self, index: int, episode: Episode) -> Iterator[Finding]:
        """Report the gaps in an episode's topics."""
        return iter(self._sampled(index).findings)

    def _first_picture(self, selector: Selector, role: StepRole) -> Mapping[str, Any] | None:
        """Give a topic's first message, if it is a picture."""
        for path, topics in self._recordings:
            if selector.topic in topics and topics[selector.topic].messages:
                with blaming(path), naming(selector):
                    for first in read_messages(path, [selector.topic]):
                        message = decode(topics[selector.topic], first.data)
                        is_picture = pictures.is_picture(message) and not selector.members
                        if is_picture != (role == "camera") and role != "observation":
                            holds = "pictures" if is_picture else topics[selector.topic].type
                            raise UsageError(f"it holds {holds}, and cannot be the {role}")
                        return message if is_picture else None
        raise UsageError(f"fields: {self.path} has no message on {selector.topic}")

    def _kind_of(self, selector: Selector, role: StepRole) -> Kind:
        if role == "instruction":
            return "text"
        return "pictures" if self._first_pictures[selector] else "numbers"

    def _ask_for_fields(self, *, has_topics: bool) -> UsageError:
        """Make the error that lists all topics. With `has_topics`, it asks only for the rate."""
        counts: Counter[tuple[str, str]] = Counter()
        for _, topics in self._recordings:
            counts.update({(name, topic.type): topic.messages for name, topic in topics.items()})
        width = max((len(name) for name, _ in counts), default=0)
        wanted = (
            "the rate, in steps a second, too" if has_topics else "the ones to read, and a rate"
        )
        lines = [
            f"{self.path} is recorded as MCAP or a ROS bag, with these topics:",
            *(
                f"  {name:<{width}}  {count:>9,} messages  {kind}"
                for (name, kind), count in sorted(counts.items())
            ),
            f"Name {wanted}, as in: "
            "--fields action=TOPIC,observations=TOPIC.MEMBER,cameras=TOPIC,rate=10",
        ]
        return UsageError("\n".join(map(printable, lines)))

    def _column(self, selector: Selector, role: StepRole, example: _Sampled) -> Column:
        # A topic may have two roles, and each needs a key of its own.
        key = free_name(str(selector), self._selectors)
        self._selectors[key], name = selector, plain_name(str(selector))
        if role == "instruction":
            return Column(key, name, role, TEXT)
        if message := self._first_pictures[selector]:
            with blaming(self.path), naming(selector):
                picture = pictures.picture_of(message)
            if picture.ndim == 2:
                unit = "m" if picture.dtype.kind == "f" else "mm"
                depth = Feature("depth", picture.dtype, picture.shape, unit=unit)
                return Column(key, name, "observation", depth)
            image = Feature("image", np.uint8, picture.shape)
            is_encoded = pictures.colour_file(message) is not None
            return Column(key, name, "camera", image, is_encoded=is_encoded)
        stream = example.streams[selector]
        feature = Feature("vector", stream.values.dtype, (len(stream.labels),), names=stream.labels)
        return Column(key, name, role, feature, is_per_action=role in ("action", "reward"))

    def _sample(self, index: int) -> _Sampled:
        path, topics = self._recordings[index]
        with blaming(path):
            streams = read_streams(path, topics, self._kinds, self._clock)
            times: dict[str, Array] = {}
            latched: set[str] = set()
            for selector, stream in streams.items():
                if self._kinds[selector] != "text":
                    parts = {f"{selector} ({label})": own for label, own in stream.parts.items()}
                    parts = parts or {str(selector): stream.times}
                    times |= parts
                    if selector.topic in self._latched:
                        latched.update(parts)
            steps = alignment.step_times(times, latched, self._rate)
        sampled = {
            selector: Stream(
                steps, stream.values[alignment.latest(stream.times, steps)], stream.labels
            )
            for selector, stream in streams.items()
        }
        findings = alignment.findings_of(times, latched, steps, self._rate, index)
        return _Sampled(steps, sampled, list(findings))

    def _values(self, index: int) -> StepValues:
        sampled, values = self._sampled(index), {}
        for column in self.columns:
            stream, names = sampled.streams[self._selectors[column.key]], column.feature.names
            if column.feature.kind == "depth":
                shape = (len(sampled.steps), *column.feature.shape)
                values[column.key] = self._lazy_rows(index, column, shape)
            elif names is None:
                values[column.key] = stream.values.copy()
            elif odd := set(names) ^ set(stream.labels):
                raise ValueError(f"{column.key} differs from the first episode's in {min(odd)}")
            else:
                order = {label: place for place, label in enumerate(stream.labels)}
                values[column.key] = stream.values[:, [order[label] for label in names]]
        return values, len(sampled.steps), False

    def _about(self, index: int) -> dict[str, Any]:
        start = int(self._sampled(index).steps[0])
        return {"recording": self._recordings[index][0].name, "start_ns": start}

    def _observed_rows(self, index: int, column: Column, rows: slice) -> Array:
        if column.feature.kind != "depth":
            return self._record(index).observations[column.name][rows]
        return super()._observed_rows(index, column, rows)

    def _pictures(self, index: int, column: Column, rows: slice) -> Array | list[bytes]:
        (path, topics), selector = self._recordings[index], self._selectors[column.key]
        places = self._sampled(index).streams[selector].values[rows]
        messages = messages_at(path, selector.topic, topics[selector.topic], places)
        with naming(selector):
            if column.is_encoded:
                return _picture_files(messages, len(places))
            return _decoded_pictures(messages, len(places), column.feature)


def _picture_files(messages: Iterable[tuple[Array, Any]], count: int) -> list[bytes]:
    files = [b""] * count
    for rows, message in messages:
        if (file := pictures.colour_file(message)) is None:
            raise ValueError("a picture is no JPEG or 8-bit PNG, though the first one is")
        for row in rows:
            files[row] = file
    return files


def _decoded_pictures(messages: Iterable[tuple[Array, Any]], count: int, first: Feature) -> Array:
    frames = np.empty((count, *first.shape), first.dtype)
    for rows, message in messages:
        picture = pictures.picture_of(message)
        if (picture.shape, picture.dtype) != (first.shape, first.dtype):
            raise ValueError(
                f"a picture is {picture.dtype} {picture.shape}, and the first is {first}"
            )
        frames[rows] = picture
    return frames


def _roles(fields: Fields, topics: Sequence[str]) -> list[tuple[Selector, StepRole]]:
    named: dict[StepRole, Sequence[str | None]] = {
        "action": fields.action,
        "reward": [fields.reward],
        "observation": fields.observations,
        "camera": fields.cameras,
        "instruction": [fields.instruction],
    }
    roles = (
        (Selector.parse(text, topics), role)
        for role, texts in named.items()
        for text in filter(None, texts)
    )
    return list(dict.fromkeys(roles))
