"""Protobuf classes in a private pool, since generated modules would clash with TensorFlow's."""

import threading
from functools import cache
from typing import Any

from exporter.base.resources import data_folder

_BUILDING = threading.Lock()  # messages from two pools do not mix


def descriptor_set() -> Any:
    """Return a fresh copy of the compiled .proto files."""
    from google.protobuf import descriptor_pb2

    return descriptor_pb2.FileDescriptorSet.FromString((data_folder("protos") / "descriptors.binpb").read_bytes())


def build_pool(files: Any) -> Any:
    from google.protobuf import descriptor_pool

    pool: Any = descriptor_pool.DescriptorPool()
    for file in files.file:
        pool.Add(file)
    return pool


@cache
def _pool() -> Any:
    """Return the shared pool. It is built lazily, since queries and exports with nothing new do not need it."""
    return build_pool(descriptor_set())


def descriptor(name: str, pool: Any = None) -> Any:
    """Return the descriptor of a message. The package prefix `tensorflow.` is optional."""
    with _BUILDING:
        pool = pool or _pool()
    try:
        return pool.FindMessageTypeByName(f"tensorflow.{name}")
    except KeyError:
        return pool.FindMessageTypeByName(name)


@cache
def message_class(name: str) -> Any:
    from google.protobuf import message_factory

    return message_factory.GetMessageClass(descriptor(name))


@cache
def literal_class(name: str, text_as_bytes: bool, without: tuple[str, str] | None = None) -> Any:
    """Return a message class that parses maps as lists of entries, so that order and duplicate keys are kept.

    `without` names a message and one of its fields, which is then left unparsed.
    """
    from google.protobuf import message_factory

    files = descriptor_set()
    messages = [message for file in files.file for message in file.message_type]
    for message in messages:
        message.options.ClearField("map_entry")
        messages += message.nested_type
        for field in list(message.field):
            if (message.name, field.name) == without:
                message.field.remove(field)
            elif text_as_bytes and field.type == field.TYPE_STRING:
                field.type = field.TYPE_BYTES
    return message_factory.GetMessageClass(descriptor(name, build_pool(files)))


def is_repeated(field: Any) -> bool:
    # protobuf 7 has no `label`, and 4 and 5 have no `is_repeated`.
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED)
