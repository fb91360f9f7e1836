"""Tell the type of protobuf bytes from their structure, since a wrong type often parses without error."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from exporter import wire
from exporter.messages import descriptor, is_repeated
from exporter.sources.kinds import FLAT_MODEL, FLAT_NODE, NESTED_MODEL, NESTED_NODE

_ENOUGH_FIELDS = 80
_DEEPEST = 12
_WIRE_TYPES = {
    FieldDescriptor.TYPE_DOUBLE: wire.FIXED64,
    FieldDescriptor.TYPE_FIXED64: wire.FIXED64,
    FieldDescriptor.TYPE_STRING: wire.LENGTH,
    FieldDescriptor.TYPE_BYTES: wire.LENGTH,
    FieldDescriptor.TYPE_MESSAGE: wire.LENGTH,
}


@dataclass
class Survey:
    """How the first fields of some bytes fit one message type."""

    seen: dict[str, str] = field(default_factory=dict)  # paths that fit, with the text of strings
    fitting: int = 0
    unknown: int = 0
    broken: bool = False  # a field had the wrong type, or was no protobuf

    @property
    def is_clean(self) -> bool:
        return not self.broken and not self.unknown

    def has(self, *paths: str) -> bool:
        return all(path in self.seen for path in paths)

    def is_device(self, path: str) -> bool:
        return self.seen.get(path, "").startswith("/")


def _has_step_stats(found: Survey, at: str) -> bool:
    return found.is_device(f"{at}device") or found.has(f"{at}node_stats.node_name", f"{at}node_stats.all_start_micros")


def _has_graph(found: Survey, at: str) -> bool:
    return found.has(f"{at}node.name", f"{at}node.op") and found.seen[f"{at}node.op"].isidentifier()


_GRAPHS_OF_A_RUN = (
    "partition_graphs.",
    "function_graphs.partition_graphs.",
    "function_graphs.pre_optimization_graph.",
    "function_graphs.post_optimization_graph.",
)

# What every real message of a type shows within its first fields, and no other type does.
SIGNATURES: dict[str, Callable[[Survey], bool]] = {
    "RunMetadata": lambda s: (
        _has_step_stats(s, "step_stats.dev_stats.") or any(_has_graph(s, at) for at in _GRAPHS_OF_A_RUN)
    ),
    "StepStats": lambda s: _has_step_stats(s, "dev_stats."),
    "DeviceAttributes": lambda s: s.is_device("name") and s.has("device_type"),
    FLAT_MODEL: lambda s: s.has("nodes.value.id", "nodes.value.name"),
    NESTED_MODEL: lambda s: s.has("output.id") and s.seen.get("output.name", "").isidentifier(),
    "profiler.XSpace": lambda s: (
        s.is_device("planes.name")
        or s.has("planes.lines.events.metadata_id")
        or s.has("planes.name", "planes.stat_metadata.value.name")
    ),
    "NodeExecStats": lambda s: s.is_clean and s.has("node_name", "all_start_micros"),
    "MemoryStats": lambda s: s.is_clean and s.fitting > 0,
    FLAT_NODE: lambda s: s.is_clean and s.has("id", "name"),
    NESTED_NODE: lambda s: s.is_clean and s.has("id", "name"),
    "Event": lambda s: s.has("wall_time") or s.has("tagged_run_metadata.tag") or s.has("summary.value.tag"),
    "GraphDef": lambda s: _has_graph(s, ""),
    "tfprof.ProfileProto": lambda s: s.has("nodes.value.name"),
}


def survey(proto: str, data: memoryview, is_whole: bool) -> Survey:
    found = Survey()
    try:
        _visit(descriptor(proto), data, is_whole, "", found)
    except (wire.WireError, UnicodeDecodeError):
        found.broken = True
    return found


def _visit(message: Any, data: memoryview, is_whole: bool, prefix: str, found: Survey) -> None:
    at = 0
    while at < len(data) and found.fitting + found.unknown < _ENOUGH_FIELDS:
        try:
            number, kind, size, at = wire.read_field(data, at)
        except wire.CutShortError:
            found.broken |= is_whole
            return
        size = 0 if kind == wire.VARINT else size
        value, at = data[at : at + size], at + size
        found.broken |= is_whole and len(value) < size
        known = message.fields_by_number.get(number)
        if known is None:
            found.unknown += 1
            continue
        if kind != _WIRE_TYPES.get(known.type, wire.VARINT) and not (kind == wire.LENGTH and is_repeated(known)):
            raise wire.WireError("a field has another type")
        text = ""
        if known.type == FieldDescriptor.TYPE_STRING and len(value) == size:
            text = str(value, "utf-8")
            if not text.isprintable():  # more likely a message than a name
                found.unknown += 1
                continue
        found.fitting += 1
        path = prefix + known.name
        found.seen[path] = found.seen.get(path) or text
        if known.message_type and known.message_type.fields and path.count(".") < _DEEPEST:
            _visit(known.message_type, value, len(value) == size, f"{path}.", found)
