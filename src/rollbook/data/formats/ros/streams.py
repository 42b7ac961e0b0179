"""Read the parts of topics that a user has named, as values in the order of their times."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import UsageError, unknown_name
from rollbook.data.formats.ros import contents
from rollbook.data.formats.ros.decoding import decode
from rollbook.data.formats.ros.recording import Topic, read_messages

Kind = Literal["numbers", "text", "pictures"]
MAX_STREAM_NUMBERS = 10**8


class Selector(NamedTuple):
    """A topic, or a member of its messages, such as `/joint_states.position`."""

    topic: str
    members: tuple[str, ...]

    def __str__(self) -> str:
        return ".".join([self.topic, *self.members])

    @classmethod
    def parse(cls, text: str, topics: Collection[str]) -> "Selector":
        """Split `text` after the longest of `topics` that it starts with, with or without `/`."""
        bare = text.removeprefix("/")
        for topic in sorted(topics, key=lambda topic: (-len(topic), not text.startswith(topic))):
            rest = bare.removeprefix(own := topic.removeprefix("/"))
            if bare.startswith(own) and (not rest or rest[0] in "./:["):
                return cls(topic, tuple(re.findall(r"[^./:\[\]]+", rest)))
        raise UsageError(f"fields: {unknown_name('topic', text.partition('.')[0], topics)}")


class Stream(NamedTuple):
    """One selector's messages in one recording."""

    times: Array  # (N,) nanoseconds, sorted
    # Numbers as (N, labels), texts as (N,), or for pictures (N, 2): the log time of each message,
    # and how many before it have the same.
    values: Array
    labels: tuple[str, ...] = ()
    # The times of each set of joints, where the topic's messages hold different ones.
    parts: Mapping[str, Array] = {}


def read_streams(
    path: Path, topics: Mapping[str, Topic], kinds: Mapping[Selector, Kind], clock: str
) -> dict[Selector, Stream]:
    """Read each selector in `kinds` in one pass over a recording. Pictures are only located.

    `clock` is `log` for the recorder's time, or `header` for the stamps in the messages.
    """
    by_topic: dict[str, list[Selector]] = defaultdict(list)
    for selector in kinds:
        by_topic[selector.topic].append(selector)
    found: dict[Selector, list[tuple[int, Any]]] = {selector: [] for selector in kinds}
    repeats: Counter[tuple[str, int]] = Counter()
    for topic, logged, data in read_messages(path, by_topic):
        message = None
        for selector in by_topic[topic]:
            with naming(selector):
                kind = kinds[selector]
                if message is None and (kind != "pictures" or clock == "header"):
                    message = decode(topics[topic], data)
                is_stamped = clock == "header" and kind != "text"
                time = contents.stamp_of(message) if is_stamped else logged
                if kind == "pictures":
                    found[selector].append((time, (logged, repeats[topic, logged])))
                    repeats[topic, logged] += 1
                    continue
                value, joints = contents.select(message, selector.members)
                if kind == "text":
                    found[selector].append((time, contents.text_in(value)))
                elif (numbers := contents.numbers_in(value, joints))[0]:
                    found[selector].append((time, _Numbers.of(*numbers)))
    streams = {}
    for selector, timed in found.items():
        with naming(selector):
            streams[selector] = _stream(sorted(timed, key=lambda pair: pair[0]), kinds[selector])
    return streams


def messages_at(path: Path, name: str, topic: Topic, places: Array) -> Iterator[tuple[Array, Any]]:
    """Decode the messages at `places`, (N, 2), and give each with the rows that it is wanted in."""
    repeats: Counter[int] = Counter()
    if not (missing := len(places)):
        return
    start, stop = int(places[:, 0].min()), int(places[:, 0].max()) + 1
    for _, logged, data in read_messages(path, [name], start, stop):
        if (rows := np.flatnonzero((places == (logged, repeats[logged])).all(axis=1))).size:
            yield rows, decode(topic, data)
            missing -= len(rows)
        repeats[logged] += 1
    if missing:
        raise ValueError("a message is no longer in the recording")


@contextmanager
def naming(selector: Selector) -> Iterator[None]:
    """Put the selector in front of an error about its messages."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"fields: {selector}: {error}") from None
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{selector}: {error}") from None


class _Numbers(NamedTuple):
    labels: str  # joined by NUL and interned, so that a topic's messages share them
    values: Array
    is_named: bool

    @classmethod
    def of(cls, numbers: Mapping[str, float], is_named: bool) -> "_Numbers":
        return cls(sys.intern("\0".join(numbers)), np.array(list(numbers.values())), is_named)


def _stream(timed: Sequence[tuple[int, Any]], kind: Kind) -> Stream:
    if not timed:
        raise ValueError(f"no message holds {kind}")
    times, values = np.array([time for time, _ in timed], np.int64), [value for _, value in timed]
    if kind != "numbers":
        return Stream(times, np.array(values, object if kind == "text" else np.int64))
    groups: dict[str, list[int]] = defaultdict(list)
    for row, numbers in enumerate(values):
        groups[numbers.labels].append(row)
    layouts = [key.split("\0") for key in groups]
    labels = tuple(dict.fromkeys(label for layout in layouts for label in layout))
    if min(map(len, layouts)) < len(labels) and not all(numbers.is_named for numbers in values):
        sizes = sorted({len(layout) for layout in layouts})
        raise ValueError(
            f"its messages hold different numbers, from {sizes[0]} to {sizes[-1]} of them; "
            "name a member that all have, such as `.points.0.positions`"
        )
    if len(times) * len(labels) > MAX_STREAM_NUMBERS:
        raise ValueError(f"it has more than the limit of {MAX_STREAM_NUMBERS:,} numbers")
    columns = {label: column for column, label in enumerate(labels)}
    table = np.zeros((len(times), len(labels)), np.result_type(*{v.values.dtype for v in values}))
    source = np.full(table.shape, -1, np.int32)  # the row that last gave each number
    by_set: dict[frozenset[str], list[int]] = defaultdict(list)
    for layout, rows in zip(layouts, groups.values(), strict=True):
        cells = np.ix_(rows, [columns[label] for label in layout])
        table[cells], source[cells] = [values[row].values for row in rows], np.c_[rows]
        by_set[frozenset(layout)] += rows
    # A joint that a message leaves out keeps its last value. The stream begins when all have one.
    source = np.maximum.accumulate(source, axis=0)
    first = int((source >= 0).all(axis=1).argmax())
    parts = {min(own): np.sort(times[rows]) for own, rows in by_set.items() if len(by_set) > 1}
    return Stream(times[first:], np.take_along_axis(table, source[first:], axis=0), labels, parts)
