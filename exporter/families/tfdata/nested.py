"""Bring the nested models of TensorFlow 2.5 and 2.6, and lone nodes, into the flat layout."""

import re
from typing import Any

from google.protobuf.message import DecodeError

from exporter.base.errors import DamagedInputError
from exporter.protobuf import wire
from exporter.protobuf.pool import message_class

FLAT_MODEL, NESTED_MODEL = "data.model.ModelProto", "data.model.NestedModel"
FLAT_NODE, NESTED_NODE = "data.model.ModelProto.Node", "data.model.NestedNode"
_NODE_NAME = rb"[A-Za-z_][ -~]*"  # a flat node without an id or a name may begin with a letter too


def _add_nested(node: Any, model: Any) -> None:
    if node.id in model.nodes:
        raise DamagedInputError(f"two tf.data nodes have the id {node.id}")
    flat = model.nodes[node.id]
    for field, value in node.ListFields():
        if field.name == "inputs":
            flat.inputs.extend(child.id for child in value)
        elif field.name == "parameters":
            flat.parameters.extend(value)
        else:
            setattr(flat, field.name, value)
    for child in node.inputs:
        _add_nested(child, model)


def to_flat(nested: Any) -> bytes:
    """Convert a NestedModel, or a lone NestedNode, to the flat layout."""
    model = message_class(FLAT_MODEL)()
    root = nested
    if hasattr(nested, "output"):
        root = nested.output
        model.id_counter, model.collect_resource_usage = nested.id_counter, nested.collect_resource_usage
        if nested.HasField("optimization_params"):
            model.optimization_params.CopyFrom(nested.optimization_params)
    model.output = root.id
    _add_nested(root, model)
    return bytes(model.SerializeToString())


def _parse_nested(proto: str, data: memoryview) -> bytes:
    try:
        return to_flat(message_class(proto).FromString(bytes(data)))
    except DecodeError as error:
        raise DamagedInputError(f"the nested tf.data model is corrupt or nested too deeply ({error})") from None


def _has_id_and_name(data: memoryview) -> bool:
    try:
        found = dict(wire.fields(data))
    except wire.WireError:
        return False
    name = found.get(2)
    return isinstance(found.get(1), int) and isinstance(name, memoryview) and bool(re.fullmatch(_NODE_NAME, name))


def flat_model(data: memoryview) -> bytes | memoryview:
    """Return a model in the flat layout.

    Field 1 is the root node of a nested model, and a map entry of a flat one. Only a node has a name after its id.
    """
    first = next(wire.children(data, 1), None)
    return _parse_nested(NESTED_MODEL, data) if first and _has_id_and_name(first) else data


def model_of_node(data: memoryview) -> bytes:
    if any(map(_has_id_and_name, wire.children(data, 14))):
        return _parse_nested(NESTED_NODE, data)
    node_id = next((value for number, value in wire.fields(data) if number == 1 and isinstance(value, int)), 0)
    key, output = b"\x08" + wire.varint(node_id), b"\x10" + wire.varint(node_id)
    return wire.wrap(1, key + wire.wrap(2, data)) + output
