"""The `tf.train.Example` message, declared here so that protobuf can code it without TensorFlow."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from rollbook.core.episode import Array
from rollbook.core.errors import DataError

Values = Array | list[bytes]

_Field = descriptor_pb2.FieldDescriptorProto
_ONE, _MANY = _Field.LABEL_OPTIONAL, _Field.LABEL_REPEATED
# Fields are numbered from 1. On the wire a map is a list of entries, and a list keeps its order.
_MESSAGES: dict[str, list[tuple[str, Any, Any]]] = {
    "BytesList": [("value", _MANY, _Field.TYPE_BYTES)],
    "FloatList": [("value", _MANY, _Field.TYPE_FLOAT)],
    "Int64List": [("value", _MANY, _Field.TYPE_INT64)],
    "Feature": [
        ("bytes_list", _ONE, "BytesList"),
        ("float_list", _ONE, "FloatList"),
        ("int64_list", _ONE, "Int64List"),
    ],
    "Entry": [("key", _ONE, _Field.TYPE_STRING), ("value", _ONE, "Feature")],
    "Features": [("feature", _MANY, "Entry")],
    "Example": [("features", _ONE, "Features")],
}


def _example_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, (name, label, kind) in enumerate(fields, start=1):
            field = message.field.add(name=name, number=number, label=label)
            if isinstance(kind, str):
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kind
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


_Example = _example_class()


def encode_example(features: Mapping[str, Values]) -> bytes:
    """Serialise features, each flattened. Integers and bools share the int64 list."""
    example = _Example()
    for key, values in sorted(features.items()):
        feature = example.features.feature.add(key=key).value
        if isinstance(values, list):
            feature.bytes_list.value.extend(values)
        elif values.dtype.kind == "f":
            feature.float_list.value.extend(values.ravel().tolist())
        else:
            feature.int64_list.value.extend(values.astype("int64").ravel().tolist())
    return bytes(example.SerializeToString())


def decode_example(payload: bytes, where: str) -> dict[str, Callable[[], Values]]:
    """Parse a record. Each feature's values are converted only when its function is called."""
    try:
        example = _Example.FromString(payload)
    except DecodeError as error:
        raise DataError(f"{where} is not a tf.train.Example: {error}") from None
    return {entry.key: partial(_values, entry.value) for entry in example.features.feature}


def _values(feature: Any) -> Values:
    if feature.HasField("bytes_list"):
        return list(feature.bytes_list.value)
    if feature.HasField("float_list"):
        return np.array(feature.float_list.value, np.float32)
    return np.array(feature.int64_list.value, np.int64)
