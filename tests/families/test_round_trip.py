"""Nothing is lost: random messages are rebuilt from the Parquet files alone."""

import tempfile

import pytest
from hypothesis import example, given, settings

import exporter
from exporter.protobuf.pool import descriptor, message_class
from exporter.tables.declarations import table_names
from tests.support.lakes import globbed
from tests.support.strategies import messages

round_trip = settings(max_examples=60)


class Written:
    def __init__(self, message):
        with tempfile.TemporaryDirectory() as lake:
            with exporter.Writer(lake, "run") as writer:
                writer.add(message, 1)
            self.tables = {name: globbed(lake, name) for name in table_names()}

    def rows(self, table, order=None, **where):
        found = [row for row in self.tables[table] if all(row[key] == value for key, value in where.items())]
        return sorted(found, key=lambda row: row[order]) if order else found


def own(row, proto):
    """The columns of a row that are scalar fields of a message."""
    values = {}
    for field in descriptor(proto).fields:
        value = row.get(field.name)
        if value is not None and not field.message_type:
            values[field.name] = int(value) if field.enum_type and value.lstrip("-").isdigit() else value
    return values


def output(row):
    rebuilt = {"slot": row["slot"]}
    if row["dtype"] is not None:
        tensor = rebuilt["tensor_description"] = own(row, "TensorDescription")
        if row["unknown_rank"] is not None:
            dims = zip(row["shape"] or [], row["dim_names"] or [], strict=True)
            tensor["shape"] = {"unknown_rank": row["unknown_rank"], "dim": [{"size": s, "name": n} for s, n in dims]}
        if row["ptr"] is not None:
            tensor["allocation_description"] = own(row, "AllocationDescription")
    return rebuilt


def node(lake, row):
    key = {"exec_id": row["exec_id"]}
    rebuilt = own(row, "NodeExecStats")
    rebuilt["output"] = [output(r) for r in lake.rows("node_outputs", "output_index", **key)]
    references = lake.rows("referenced_tensors", "reference_index", **key)
    rebuilt["referenced_tensor"] = [own(r, "AllocationDescription") for r in references]
    rebuilt["memory"] = []
    for used in lake.rows("node_memory", "memory_index", **key):
        records = lake.rows("allocation_records", "record_index", memory_index=used["memory_index"], **key)
        records = [own(record, "AllocationRecord") for record in records]
        rebuilt["memory"].append(own(used, "AllocatorMemoryUsed") | {"allocation_records": records})
    if row["temp_memory_size"] is not None:
        rebuilt["memory_stats"] = own(row, "MemoryStats")
        for prefix, on_device in (("", False), ("device_", True)):
            ids = lake.rows("persistent_allocs", "alloc_index", on_device=on_device, **key)
            rebuilt["memory_stats"][f"{prefix}persistent_tensor_alloc_ids"] = [r["alloc_id"] for r in ids]
    return rebuilt


@pytest.mark.slow
@round_trip
@given(messages("StepStats"), messages("NodeExecStats"))
def test_step_stats(message, one_more):
    message.dev_stats.add(node_stats=[one_more])
    lake = Written(message)
    devices = [
        {
            "device": row["raw_device"],
            "node_stats": [node(lake, r) for r in lake.rows("node_execs", "exec_id", dev_index=row["dev_index"])],
            "thread_names": {r["thread_id"]: r["name"] for r in lake.rows("thread_names", dev_index=row["dev_index"])},
        }
        for row in lake.rows("device_stats", "dev_index")
    ]
    assert type(message)(dev_stats=devices) == message


@pytest.mark.slow
@round_trip
@given(messages("DeviceAttributes"))
def test_device_attributes(message):
    message.name += "/"
    lake = Written(message)
    (row,) = lake.rows("devices")
    rebuilt = own(row, "DeviceAttributes")
    if row["bus_id"] is not None:
        rebuilt["locality"] = own(row, "DeviceLocality")
    if row["has_links"]:
        rebuilt["locality"]["links"] = {
            "link": [own(r, "InterconnectLink") for r in lake.rows("device_links", "link_index")]
        }
    assert type(message)(**rebuilt) == message


@pytest.mark.slow
@round_trip
@given(messages("data.model.ModelProto"))
@example(message_class("data.model.ModelProto")(nodes={0: {"node_class": 1}}))
def test_model(message):
    message.dataset_name += "d"
    lake, proto = Written(message), "data.model.ModelProto"
    (row,) = lake.rows("tfdata_models")
    rebuilt = type(message)(**own(row, proto))
    if row["algorithm"] is not None:
        rebuilt.optimization_params.CopyFrom(
            message_class(f"{proto}.OptimizationParams")(**own(row, f"{proto}.OptimizationParams"))
        )
    for row in lake.rows("tfdata_nodes"):
        parameters = [
            own(r, f"{proto}.Node.Parameter")
            for r in lake.rows("tfdata_parameters", "parameter_index", node_id=row["node_id"])
        ]
        rebuilt.nodes[row["node_id"]].CopyFrom(
            message_class(f"{proto}.Node")(**own(row, f"{proto}.Node"), parameters=parameters)
        )
    assert rebuilt == message


@pytest.mark.slow
@round_trip
@given(messages("profiler.XSpace"), messages("profiler.XPlane"), messages("profiler.XEvent"))
def test_xspace(message, plane, event):
    plane.lines.add(events=[event])
    message.planes.append(plane)
    lake = Written(message)

    def stats(table, **where):
        return [own(row, "profiler.XStat") for row in lake.rows(table, "stat_index", **where)]

    rebuilt = type(message)(**own(lake.rows("xplane_spaces")[0], "profiler.XSpace"))
    for row in lake.rows("xplane_planes", "plane_index"):
        key = {"plane_index": row["plane_index"]}
        plane = rebuilt.planes.add(**own(row, "profiler.XPlane"), stats=stats("xplane_plane_stats", **key))
        for line in lake.rows("xplane_lines", "line_index", **key):
            events = lake.rows("xplane_events", "event_id", line_index=line["line_index"], **key)
            events = [
                own(r, "profiler.XEvent") | {"stats": stats("xplane_event_stats", event_id=r["event_id"])}
                for r in events
            ]
            plane.lines.add(**own(line, "profiler.XLine"), events=events)
        for r in lake.rows("xplane_event_metadata", **key):
            its_stats = stats("xplane_metadata_stats", event_metadata_id=r["metadata_id"], **key)
            entry = message_class("profiler.XEventMetadata")(**own(r, "profiler.XEventMetadata"), stats=its_stats)
            plane.event_metadata[r["metadata_id"]].CopyFrom(entry)
        for r in lake.rows("xplane_stat_metadata", **key):
            entry = message_class("profiler.XStatMetadata")(**own(r, "profiler.XStatMetadata"))
            plane.stat_metadata[r["metadata_id"]].CopyFrom(entry)
    assert rebuilt == message
