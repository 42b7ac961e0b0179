"""The topics and the undecoded messages of one MCAP file or ROS 2 bag.

Each read opens the files for itself, so threads and forked processes need no lock.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mcap.reader import make_reader
from mcap.records import Channel, Schema
from rosbags.interfaces import MessageDefinitionFormat
from rosbags.rosbag2 import Reader

from rollbook.core.errors import DataError, RollbookError
from rollbook.data.formats.refusals import pointer_message

_MCAP_MAGIC = b"\x89MCAP0\r\n"  # at both ends of a finished file


class Topic(NamedTuple):
    """What is needed to list a topic and to decode its messages."""

    type: str
    encoding: str  # of its messages, such as `cdr`, `json` or `protobuf`
    schema_encoding: str  # such as `ros2msg`; empty if the recording holds no schema
    schema: bytes
    messages: int


class Message(NamedTuple):
    """One message, as it is stored."""

    topic: str
    time: int  # nanoseconds at which the recorder logged it
    data: bytes


def read_topics(path: Path) -> dict[str, Topic]:
    """Describe each topic of the recording at `path`."""
    topics: dict[str, Topic] = {}
    with _blaming(path):
        for name, topic in _mcap_topics(path) if _is_mcap(path) else _bag_topics(path):
            known = topics.get(name, topic._replace(messages=0))
            if known[:2] != topic[:2]:
                topic = topic._replace(type=f"{known.type}, {topic.type}", encoding="several types")
            topics[name] = topic._replace(messages=known.messages + topic.messages)
    return topics


def read_messages(
    path: Path, topics: Collection[str], start: int | None = None, stop: int | None = None
) -> Iterator[Message]:
    """Yield the messages of `topics` that were logged from `start` until just before `stop`."""
    with _blaming(path):
        if _is_mcap(path):
            with path.open("rb") as file:
                reader = make_reader(file, validate_crcs=True)
                # mcap holds all messages at once if it sorts a file that has no index, and also if
                # it does not sort one that has.
                has_index = bool((summary := reader.get_summary()) and summary.chunk_indexes)
                for _, channel, message in reader.iter_messages(
                    topics, log_time_order=has_index, starting_at=start, ending_before=stop
                ):
                    yield Message(channel.topic, message.log_time, message.data)
            return
        with Reader(path) as bag:
            if chosen := [link for link in bag.connections if link.topic in topics]:
                for connection, time, data in bag.messages(chosen, start, stop):
                    yield Message(connection.topic, time, bytes(data))


def _is_mcap(path: Path) -> bool:
    return path.suffix.lower() == ".mcap" and not path.is_dir()


def _mcap_topics(path: Path) -> Iterator[tuple[str, Topic]]:
    with path.open("rb") as file:
        is_mcap = file.read(len(_MCAP_MAGIC)) == _MCAP_MAGIC
        file.seek(max(path.stat().st_size - len(_MCAP_MAGIC), 0))
        if not is_mcap or file.read() != _MCAP_MAGIC:
            raise ValueError(
                "it was cut off before its end; `mcap recover` saves what is whole"
                if is_mcap
                else "it is no MCAP file"
            )
        file.seek(0)
        reader = make_reader(file)
        summary = reader.get_summary()
        if summary and summary.statistics and summary.channels and summary.schemas:
            for channel in summary.channels.values():
                count = summary.statistics.channel_message_counts.get(channel.id, 0)
                yield channel.topic, _topic(summary.schemas.get(channel.schema_id), channel, count)
        else:
            has_index = bool(summary and summary.chunk_indexes)  # see `read_messages`
            for schema, channel, _ in reader.iter_messages(log_time_order=has_index):
                yield channel.topic, _topic(schema, channel, 1)


def _topic(schema: Schema | None, channel: Channel, count: int) -> Topic:
    if schema is None:
        return Topic(channel.message_encoding, channel.message_encoding, "", b"", count)
    return Topic(schema.name, channel.message_encoding, schema.encoding, schema.data, count)


def _bag_topics(path: Path) -> Iterator[tuple[str, Topic]]:
    with Reader(path) as bag:
        for connection in bag.connections:
            kind = "ros2msg" if connection.msgdef.format == MessageDefinitionFormat.MSG else ""
            schema = connection.msgdef.data.encode()
            yield (
                connection.topic,
                Topic(connection.msgtype, "cdr", kind, schema, connection.msgcount),
            )


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except RollbookError:
        raise
    except Exception as error:  # of mcap, rosbags, SQLite, zstd and lz4, which share no base
        cause = str(error)[:300] or type(error).__name__
        raise DataError(pointer_message(path) or f"{path} cannot be read: {cause}") from None
