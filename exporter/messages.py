"""Protobuf classes in a private pool, since generated modules would clash with TensorFlow's."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from exporter.resources import data_folder


def descriptor_set() -> descriptor_pb2.FileDescriptorSet:
    """Return a fresh copy of the compiled .proto files."""
    return descriptor_pb2.FileDescriptorSet.FromString((data_folder("protos") / "descriptors.binpb").read_bytes())


def build_pool(files: descriptor_pb2.FileDescriptorSet) -> Any:
    pool: Any = descriptor_pool.DescriptorPool()
    for file in files.file:
        pool.Add(file)
    return pool


_POOL = build_pool(descriptor_set())


def descriptor(name: str) -> Any:
    """Return the descriptor of a message, named without the leading `tensorflow.`."""
    return _POOL.FindMessageTypeByName(f"tensorflow.{name}")


@cache
def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(descriptor(name))


def is_repeated(field: Any) -> bool:
    # protobuf 7 has no `label`, and 4 and 5 have no `is_repeated`.
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED)
