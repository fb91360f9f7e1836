"""What a user would run instead, on an event file. Usage: baselines.py hand|ptars|parse EVENTS OUT

hand:  a Python loop over the messages, with pyarrow's defaults.
ptars: the fastest general protobuf-to-Arrow library, with tuned Parquet settings.
parse: only parses, with the protobuf library; the floor.

None partitions by device, checks CRCs or commits, and none imports steplake.
"""

import struct
import sys
from collections import defaultdict
from itertools import islice
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

STEPS_PER_FILE = 20


def load_classes():
    """Event, and a RunMetadata that has only its step_stats."""
    pool = descriptor_pool.DescriptorPool()
    compiled = (Path(__file__).parents[2] / "protos" / "descriptors.binpb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(compiled).file:
        pool.Add(file)
    field = {
        "name": "step_stats",
        "number": 1,
        "type": "TYPE_MESSAGE",
        "label": "LABEL_OPTIONAL",
        "type_name": ".tensorflow.StepStats",
    }
    run = {"name": "Run", "field": [field]}
    pool.Add(
        descriptor_pb2.FileDescriptorProto(
            name="run.proto", syntax="proto3", dependency=["step_stats.proto"], message_type=[run]
        )
    )
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in ("tensorflow.Event", "Run")]


Event, Run = load_classes()


def traces(path):
    with open(path, "rb") as file:
        while header := file.read(12):
            event = Event.FromString(file.read(struct.unpack_from("<Q", header)[0]))
            file.read(4)
            if event.HasField("tagged_run_metadata"):
                yield event.step, event.tagged_run_metadata.run_metadata


def parse(batch, prefix):
    for _, payload in batch:
        Run.FromString(payload)


def hand(batch, prefix):
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = {name: [] for name in ("nodes", "ids", "memory", "records", "outputs")}
    nodes, ids, memory, records, outputs = tables.values()
    for step, payload in batch:
        for device in Run.FromString(payload).step_stats.dev_stats:
            for n in device.node_stats:
                key, kept = (step, device.device, len(nodes)), n.memory_stats
                nodes.append((
                    *key, n.node_name, n.timeline_label, n.thread_id, n.scheduled_micros, n.scheduled_nanos,
                    n.all_start_micros, n.op_start_rel_micros, n.op_end_rel_micros, n.all_end_rel_micros,
                    n.all_start_nanos, n.op_start_rel_nanos, n.op_end_rel_nanos, n.all_end_rel_nanos,
                    kept.temp_memory_size, kept.persistent_memory_size,
                ))  # fmt: skip
                ids.extend((*key, alloc_id) for alloc_id in kept.persistent_tensor_alloc_ids)
                for m in n.memory:
                    memory.append(
                        (*key, m.allocator_name, m.total_bytes, m.peak_bytes, m.live_bytes, m.allocator_bytes_in_use)
                    )
                    records.extend((*key, r.alloc_micros, r.alloc_bytes) for r in m.allocation_records)
                for output in n.output:
                    tensor = output.tensor_description
                    a, shape = tensor.allocation_description, [dim.size for dim in tensor.shape.dim]
                    outputs.append((
                        *key, output.slot, tensor.dtype, shape,
                        a.requested_bytes, a.allocated_bytes, a.allocator_name, a.allocation_id, a.ptr,
                    ))  # fmt: skip
    for name, rows in tables.items():
        if rows:
            columns = {f"c{index}": column for index, column in enumerate(zip(*rows, strict=True))}
            pq.write_table(pa.table(columns), f"{prefix}-{name}.parquet")


def unnest(array, path, table, tables):
    """Give each list a table of its own, and each leaf a column."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_list(array.type):
        tables[path]["parent"] = pc.list_parent_indices(array)
        unnest(pc.list_flatten(array), path, path, tables)
    elif pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            unnest(child, f"{path}.{field.name}", table, tables)
    elif not pa.types.is_map(array.type):
        tables[table][path] = array


def ptars(batch, prefix):
    import pyarrow as pa
    import pyarrow.parquet as pq
    from ptars import HandlerPool

    tables = defaultdict(dict)
    handler = HandlerPool([Run.DESCRIPTOR.file]).get_for_message(Run.DESCRIPTOR)
    unnest(handler.list_to_record_batch([payload for _, payload in batch])["step_stats"], "s", "s", tables)
    for name, columns in tables.items():
        if len(columns["parent"]):
            integers = [column for column, array in columns.items() if pa.types.is_integer(array.type)]
            pq.write_table(
                pa.table(columns),
                f"{prefix}-{name}.parquet",
                compression="zstd",
                compression_level=1,
                use_dictionary=[column for column in columns if column not in integers],
                column_encoding=dict.fromkeys(integers, "DELTA_BINARY_PACKED"),
                write_statistics=integers,
            )


if __name__ == "__main__":
    convert, out = {"hand": hand, "ptars": ptars, "parse": parse}[sys.argv[1]], Path(sys.argv[3])
    out.mkdir(parents=True, exist_ok=True)
    stream = traces(sys.argv[2])
    while batch := list(islice(stream, STEPS_PER_FILE)):
        convert(batch, out / str(batch[0][0]))
