"""The columns of StepStats tables that are not plain proto fields."""

from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.device_names import parse_device, short_names
from exporter.families.step_stats import op_names
from exporter.tables.arrays import choose_text, map_text, with_nulls
from exporter.tables.builder import Builder

DEVICES = "dev_stats"
NODES = "dev_stats.node_stats"
OUTPUTS = "dev_stats.node_stats.output"


def provide(builder: Builder) -> None:
    raw_devices = builder.field(DEVICES, "device").dictionary_decode().to_pylist()
    bounds = pairwise(builder.levels[DEVICES].offsets.to_pylist())
    devices = [name for start, end in bounds for name in short_names(tuple(raw_devices[start:end]))]
    builder.provide(DEVICES, device=pa.array(devices, pa.string()).dictionary_encode())
    _provide_ops(builder, [parse_device(raw).is_executor for raw in raw_devices])
    _provide_shapes(builder)
    for field, on_device in (
        ("persistent_tensor_alloc_ids", False),
        ("device_persistent_tensor_alloc_ids", True),
    ):
        path = f"{NODES}.memory_stats.{field}"
        builder.provide(path, on_device=pa.repeat(on_device, len(builder.levels[path])))


def _provide_ops(builder: Builder, is_executor: list[bool]) -> None:
    names, labels = builder.field(NODES, "node_name"), builder.field(NODES, "timeline_label")
    op_name, op_type = names, map_text(labels, op_names.executor_type)
    if not all(is_executor):
        from_executor = builder.inherit(pa.array(is_executor), DEVICES, NODES)
        labelled_name = map_text(labels, op_names.labelled_name)
        in_label = labelled_name.is_valid()
        traced_name = choose_text(in_label, labelled_name, map_text(names, op_names.tracer_name))
        traced_type = choose_text(
            in_label, map_text(labels, op_names.labelled_type), map_text(names, op_names.tracer_type)
        )
        op_name = choose_text(from_executor, op_name, traced_name)
        op_type = choose_text(from_executor, op_type, traced_type)
    builder.provide(NODES, op_name=op_name, op_type=op_type)


def _provide_shapes(builder: Builder) -> None:
    """Provide NULL shapes for tensors of unknown rank, so that they do not look like scalars."""
    unknown = builder.field(OUTPUTS, "tensor_description.shape.unknown_rank")
    if pc.any(unknown).as_py():
        for column, field in (("shape", "size"), ("dim_names", "name")):
            lists = builder.field(OUTPUTS, f"tensor_description.shape.dim.{field}")
            no_dims = pc.and_(unknown, pc.equal(pc.list_value_length(lists), 0)).fill_null(True)
            builder.provide(OUTPUTS, **{column: with_nulls(lists, no_dims)})
