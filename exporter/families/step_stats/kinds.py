"""The messages that hold step statistics, how each is recognised, and how it becomes a StepStats."""

from exporter.base.errors import DamagedInputError
from exporter.families.inputs import InputKind, Shape
from exporter.families.step_stats.events import EVENT_FILE
from exporter.protobuf import wire
from exporter.protobuf.survey import Survey
from exporter.protobuf.wire import Payload

_OLD_NAMES = {
    f"host_{name}": name for name in ("temp_memory_size", "persistent_memory_size", "persistent_tensor_alloc_ids")
}
_NOT_EXPORTED = ("cost_graph", "partition_graphs", "function_graphs", "session_metadata")
_GRAPHS_OF_A_RUN = (
    "partition_graphs.",
    "function_graphs.partition_graphs.",
    "function_graphs.pre_optimization_graph.",
    "function_graphs.post_optimization_graph.",
)


def has_graph(found: Survey, at: str = "") -> bool:
    return found.has(f"{at}node.name") and found.text(f"{at}node.op").isidentifier()


def _has_step_stats(found: Survey, at: str = "dev_stats.") -> bool:
    is_device = found.text(f"{at}device").startswith("/")
    return is_device or found.has(f"{at}node_stats.node_name", f"{at}node_stats.all_start_micros")


def _is_run_metadata(found: Survey) -> bool:
    return _has_step_stats(found, "step_stats.dev_stats.") or any(has_graph(found, at) for at in _GRAPHS_OF_A_RUN)


def _from_run_metadata(data: memoryview) -> Payload:
    parts = list(wire.children(data, 1))
    if len(parts) > 1:
        raise DamagedInputError("it holds several RunMetadata glued together; write them as a delimited stream")
    return parts[0] if parts else b""


def _from_node(data: Payload) -> bytes:
    return wire.wrap(1, wire.wrap(2, data))


KINDS = (
    InputKind(
        "run_metadata",
        "RunMetadata",
        (Shape("RunMetadata", _is_run_metadata),),
        _from_run_metadata,
        may_be_blank=True,  # RunMetadata is empty after an untraced step
        sure_keys=("step_stats", *_NOT_EXPORTED),
        renamed=_OLD_NAMES,
        ignored=_NOT_EXPORTED,
        envelope=EVENT_FILE,
    ),
    InputKind(
        "step_stats",
        "StepStats",
        (Shape("StepStats", _has_step_stats),),
        sure_keys=("dev_stats",),
        renamed=_OLD_NAMES,
        ignored=_NOT_EXPORTED,
    ),
    InputKind(
        "node_exec_stats",
        "NodeExecStats",
        (Shape("NodeExecStats", lambda found: found.is_clean and found.has("node_name", "all_start_micros")),),
        _from_node,
        lone=True,
        telling_keys=("all_start_micros", "all_start_nanos", "timeline_label"),
        renamed=_OLD_NAMES,
    ),
    InputKind(
        "memory_stats",
        "MemoryStats",
        (Shape("MemoryStats", lambda found: found.is_clean and found.fitting > 0),),
        lambda data: _from_node(wire.wrap(12, data)),
        lone=True,
        telling_keys=tuple(_OLD_NAMES.values()),
        renamed=_OLD_NAMES,
    ),
)
