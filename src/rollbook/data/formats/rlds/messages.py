"""Declare TensorFlow's protobuf messages, so that they can be coded without TensorFlow."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Field = descriptor_pb2.FieldDescriptorProto
ONE, MANY = Field.LABEL_OPTIONAL, Field.LABEL_REPEATED


def message_classes(
    messages: Mapping[str, Mapping[int, tuple[str, Any, Any]]], syntax: str
) -> dict[str, Any]:
    """Make a class of each message.

    Args:
        messages: By name, their fields by number. A field has a name, `ONE` or `MANY`, and one of
            `Field`'s types or the name of another message.
        syntax: `proto2` or `proto3`.

    """
    file = descriptor_pb2.FileDescriptorProto(name="messages.proto", syntax=syntax)
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for number, (name, label, kind) in fields.items():
            field = message.field.add(name=name, number=number, label=label)
            if isinstance(kind, str):
                field.type, field.type_name = Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kind
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in messages
    }
