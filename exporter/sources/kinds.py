"""The kinds of message that a source may hold, and how each becomes its family's root message."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError

from exporter import wire
from exporter.errors import DamagedInputError, UsageError
from exporter.messages import message_class

FLAT_MODEL, NESTED_MODEL = "data.model.ModelProto", "data.model.NestedModel"
FLAT_NODE, NESTED_NODE = "data.model.ModelProto.Node", "data.model.NestedNode"


@dataclass(frozen=True)
class Kind:
    name: str
    title: str
    family: str
    protos: tuple[str, ...]  # its layouts, newest first
    to_root: Callable[[memoryview], bytes | memoryview]
    lone: bool = False  # too plain to be told from its bytes


def _step_stats_of_run(data: memoryview) -> bytes | memoryview:
    parts = list(wire.children(data, 1))
    if len(parts) > 1:
        raise DamagedInputError("it holds several RunMetadata glued together; write them as a delimited stream")
    return parts[0] if parts else b""


def _step_stats_of_node(data: bytes | memoryview) -> bytes:
    return wire.wrap(1, wire.wrap(2, data))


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


def flatten_nested(nested: Any) -> bytes:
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
        return flatten_nested(message_class(proto).FromString(bytes(data)))
    except DecodeError as error:
        raise DamagedInputError(f"the nested tf.data model is corrupt or nested too deeply ({error})") from None


def _has_id_and_name(data: memoryview) -> bool:
    try:
        found = dict(wire.fields(data))
    except wire.WireError:
        return False
    name = found.get(2)
    return isinstance(found.get(1), int) and isinstance(name, memoryview) and bool(re.match(rb"[A-Za-z_]", name))


def _flat_model(data: memoryview) -> bytes | memoryview:
    """Field 1 is the root node if nested, and a map entry if flat; only a node has a name after its id."""
    first = next(wire.children(data, 1), None)
    return _parse_nested(NESTED_MODEL, data) if first and _has_id_and_name(first) else data


def _model_of_node(data: memoryview) -> bytes:
    if any(map(_has_id_and_name, wire.children(data, 14))):
        return _parse_nested(NESTED_NODE, data)
    node_id = next((value for number, value in wire.fields(data) if number == 1 and isinstance(value, int)), 0)
    key, output = b"\x08" + wire.varint(node_id), b"\x10" + wire.varint(node_id)
    return wire.wrap(1, key + wire.wrap(2, data)) + output


def _same(data: memoryview) -> memoryview:
    return data


KINDS = {
    kind.name: kind
    for kind in (
        Kind("run_metadata", "RunMetadata", "step_stats", ("RunMetadata",), _step_stats_of_run),
        Kind("step_stats", "StepStats", "step_stats", ("StepStats",), _same),
        Kind("device_attributes", "DeviceAttributes", "device_attributes", ("DeviceAttributes",), _same),
        Kind("model", "ModelProto", "model", (FLAT_MODEL, NESTED_MODEL), _flat_model),
        Kind("xspace", "XSpace", "xspace", ("profiler.XSpace",), _same),
        Kind(
            "node_exec_stats",
            "NodeExecStats",
            "step_stats",
            ("NodeExecStats",),
            _step_stats_of_node,
            lone=True,
        ),
        Kind(
            "memory_stats",
            "MemoryStats",
            "step_stats",
            ("MemoryStats",),
            lambda data: _step_stats_of_node(wire.wrap(12, data)),
            lone=True,
        ),
        Kind("model_node", "ModelProto.Node", "model", (FLAT_NODE, NESTED_NODE), _model_of_node, lone=True),
    )
}


def find_kind(name: str) -> Kind:
    """Look a kind up by its name or its message's, in any case and with any separators."""

    def plain(text: str) -> str:
        return re.sub(r"[^a-z]", "", text.lower())

    for kind in KINDS.values():
        if plain(name) in (plain(kind.name), plain(kind.title)):
            return kind
    raise UsageError(f"unknown kind {name!r}; choose from {', '.join(KINDS)}")


_PATH_TO_TIMINGS = {"step_stats": (1, 2), "xspace": (1, 3, 4)}


def is_empty(family: str, payload: bytes | memoryview) -> bool:
    """Say whether a root message holds no timings. A corrupt one is left for the decoder to refuse."""

    def reaches(data: memoryview, path: tuple[int, ...]) -> bool:
        return not path or any(reaches(child, path[1:]) for child in wire.children(data, path[0]))

    try:
        return not payload or not reaches(memoryview(payload), _PATH_TO_TIMINGS.get(family, ()))
    except wire.WireError:
        return False
