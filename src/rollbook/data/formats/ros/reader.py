"""Read MCAP files and ROS 2 bags, each as one episode."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError, UsageError
from rollbook.core.feature import TEXT, Feature
from rollbook.core.names import free_name, plain_name
from rollbook.data import hub
from rollbook.data.fields import Fields
from rollbook.data.findings import Finding
from rollbook.data.formats.columns import Column, StepRole
from rollbook.data.formats.notes import as_rate
from rollbook.data.formats.reading import ColumnDataset, blaming
from rollbook.data.formats.ros import alignment, pictures
from rollbook.data.formats.ros.decoding import decode
from rollbook.data.formats.ros.listing import ask_for_fields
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
    """The user names the topics and the rate. Without them, the error lists the topics."""

    format = "ros"
    checks = ("timestamps",)

    def __init__(self, recordings: Sequence[Path], path: Path, fields: Fields | None) -> None:
        self.path, self.name = path, plain_name(Path(hub.name_of(path)).stem)
        self._recordings: list[tuple[Path, dict[str, Topic]]] = []
        self.damage = []
        for each in recordings:
            try:
                self._recordings.append((each, read_topics(each)))
            except DataError as error:
                self.damage.append(Finding("structure", "error", str(error)))
        if not self._recordings:
            raise DataError(self.damage[0].message)
        known = {name for _, topics in self._recordings for name in topics}
        fields = fields or Fields()
        roles = _roles(fields, sorted(known))
        if not fields.rate or all(role == "instruction" for _, role in roles):
            raise ask_for_fields(path, [topics for _, topics in self._recordings], bool(roles))
        self.fps, self._clock = as_rate(fields.rate), fields.clock or "log"
        self._rate: float = fields.rate
        self._latched = {Selector.parse(each, known).topic for each in fields.latched}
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
        example = self._example()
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

    def _example(self) -> _Sampled:
        """Give the first episode that can be read. If there is none, the first one's error."""
        errors = []
        for index in range(min(len(self), _EPISODES_TRIED)):
            try:
                return self._sampled(index)
            except DataError as error:
                errors.append(error)
        raise errors[0]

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
            selector: Stream(steps, each.values[alignment.latest(each.times, steps)], each.labels)
            for selector, each in streams.items()
        }
        findings = alignment.findings_of(times, latched, steps, self._rate, index)
        return _Sampled(steps, sampled, list(findings))

    def _values(self, index: int, columns: Sequence[Column]) -> dict[str, Array]:
        sampled, values = self._sampled(index), {}
        for column in columns:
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
        return values

    def _extent(self, index: int, values: Mapping[str, Array]) -> tuple[int, bool]:
        return len(self._sampled(index).steps), False

    def _about(self, index: int) -> dict[str, Any]:
        start = int(self._sampled(index).steps[0])
        return {"recording": self._recordings[index][0].name, "start_ns": start}

    def _observed_rows(self, index: int, column: Column, rows: slice) -> Array:
        if column.feature.kind != "depth":
            return super()._observed_rows(index, column, rows)
        return np.asarray(self._pictures(index, column, rows))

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
