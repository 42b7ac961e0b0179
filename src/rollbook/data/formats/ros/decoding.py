"""Turn a message's bytes into dicts, lists, numbers, texts and bytes.

A recording's message definitions are interpreted by `mcap_ros2`. `rosbags` would compile them to
Python and run that, so it only supplies the standard definitions that older bags lack.
"""

import functools
import json
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from mcap.records import Schema
from mcap_protobuf.decoder import DecoderFactory as ProtobufDecoders
from mcap_ros2.decoder import DecoderFactory as Ros2Decoders
from rosbags.typesys import Stores, get_typestore

from rollbook.data.formats.ros.recording import Topic

MAX_DEPTH = 32


def decode(topic: Topic, data: bytes) -> Any:
    """Decode one message. Raises `ValueError` if it is damaged or its type is not known."""
    try:
        return _decoder(topic.type, topic.encoding, topic.schema_encoding, topic.schema)(data)
    except ValueError:
        raise
    except Exception as error:  # the parsers' own errors share no base
        raise ValueError(f"a {topic.type} cannot be decoded: {error!r:.200}") from None


@functools.lru_cache(256)
def _decoder(name: str, encoding: str, kind: str, schema: bytes) -> Callable[[bytes], Any]:
    if encoding == "json":
        return lambda data: _plain(json.loads(data))
    if encoding == "cdr" and (kind != "ros2msg" or not schema.strip()):
        kind, schema = "ros2msg", _standard_definition(name)
    described = Schema(id=1, name=name, encoding=kind, data=schema)
    for decoders in (Ros2Decoders(), ProtobufDecoders()):
        if read := decoders.decoder_for(encoding, described):
            return lambda data: _plain(read(data))
    raise ValueError(f"its messages are {encoding} ({name}); rollbook reads cdr, protobuf and json")


def _standard_definition(name: str) -> bytes:
    # Bags have held their own definitions since the release after Humble.
    types = get_typestore(Stores.ROS2_HUMBLE)
    if name not in types.fielddefs:
        raise ValueError(
            f"the recording has no .msg definition of {name}; write it again with "
            "`ros2 bag convert` to MCAP, on a machine where that type is installed"
        )
    return types.generate_msgdef(name, ros_version=2)[0].encode()


def _plain(value: Any, depth: int = 0) -> Any:
    if isinstance(value, float | int | str | bytes) or value is None:
        return value
    if depth > MAX_DEPTH:
        raise ValueError(f"a message is nested deeper than the limit of {MAX_DEPTH}")
    if isinstance(value, SimpleNamespace):  # of ROS
        value = {name: getattr(value, name) for name in value.__slots__}
    elif hasattr(value, "DESCRIPTOR"):  # of protobuf
        value = {field.name: getattr(value, field.name) for field in value.DESCRIPTOR.fields}
    if hasattr(value, "items"):
        items = value.items() if isinstance(value, dict) else sorted(value.items())  # a map
        return {str(key): _plain(member, depth + 1) for key, member in items}
    return [_plain(item, depth + 1) for item in value]
