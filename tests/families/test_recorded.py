"""The tables against figures that TensorFlow's own classes computed."""

import json

import pytest

import exporter
from exporter.families.step_stats.events import run_metadata_in
from exporter.sources.framing import TFRECORD_HEADER
from tests.support import data
from tests.support.lakes import content, rows

TOTALS = {
    "dev_stats": "count(*) FROM device_stats",
    "nodes": "count(*) FROM node_execs",
    "memory_entries": "count(*) FROM node_memory",
    "thread_names": "count(*) FROM thread_names",
    "allocation_records": "count(*) FROM allocation_records",
    "outputs": "count(*) FROM node_outputs",
    "referenced_tensors": "count(*) FROM referenced_tensors",
    "nodes_with_memory_stats": "count(temp_memory_size) FROM node_execs",
    "persistent_alloc_ids": "count(*) FROM persistent_allocs",
    "sum_all_end_rel_micros": "sum(all_end_rel_micros) FROM node_execs",
    "sum_all_end_rel_nanos": "sum(all_end_rel_nanos) FROM node_execs",
    "sum_op_micros": "sum(op_end_rel_micros - op_start_rel_micros) FROM node_execs",
    "sum_total_bytes": "sum(total_bytes) FROM node_memory",
    "sum_alloc_bytes": "sum(alloc_bytes) FROM allocation_records",
    "sum_temp_memory_size": "sum(temp_memory_size) FROM node_execs",
    "sum_persistent_memory_size": "sum(persistent_memory_size) FROM node_execs",
    "sum_output_requested_bytes": "sum(requested_bytes) FROM node_outputs",
}


def binary_files(name, folder):
    """The files that the recording saved, or else the event file's payloads, which are the same bytes."""
    if (data.DATA / name / "run_metadata").exists():
        return data.DATA / name / "run_metadata"
    rest = next(data.events_folder(name).iterdir()).read_bytes()
    while rest:
        size, _ = TFRECORD_HEADER.unpack_from(rest)
        for item in run_metadata_in(rest[12 : 12 + size]):
            data.write(folder / f"step_{item.step}.pb", item.data)
        rest = rest[16 + size :]
    return folder


@pytest.mark.parametrize("name", data.SESSIONS)
@pytest.mark.quick_cases(2)
def test_step_stats_totals(name, decoder, logs, lake):
    assert exporter.export(data.events_folder(name), lake, run="events")["decoder"] == decoder
    exporter.export(binary_files(name, logs), lake, run="files")
    for run in ("events", "files"):
        (found,) = rows(
            lake, "SELECT " + ", ".join(f"coalesce((SELECT {sql} WHERE run = '{run}'), 0)" for sql in TOTALS.values())
        )
        assert dict(zip(TOTALS, found, strict=True)) == data.expected(name)["totals"]


def test_trace_ids_never_change(decoder):
    sources = ["cnn/run_metadata/step_10.pb", "devices/device_0.pb", "tfdata/parallel/model_20.pb", "xplane_jax"]
    ids = [content(data.DATA / source, leave_out=(), run="pinned")["traces"][0]["trace_id"] for source in sources]
    assert ids == [-5093786512916868364, 2739033679835238023, 7505272538076245579, 925096843775222175]


def test_rare_fields_come_back_exactly():
    found = content(data.DATA / "cases/rare_fields.pbtxt")
    full, bare = found["node_execs"]
    assert (full["op_name"], full["thread_id"], full["device_persistent_memory_size"]) == (
        "größe/キュー",
        3917457152,
        4,
    )
    assert bare["temp_memory_size"] is bare["persistent_memory_size"] is None
    outputs = [(o["dtype"], o["shape"], o["dim_names"], o["ptr"]) for o in found["node_outputs"]]
    assert outputs == [("DT_FLOAT_REF", [-1, 3], ["batch", ""], 2**64 - 1), ("DT_STRING", None, None, None)]
    assert [(a["alloc_id"], a["on_device"]) for a in found["persistent_allocs"]] == [
        (11, False),
        (-1, False),
        (12, True),
    ]
    assert len(found["referenced_tensors"]) == 1


def test_devices_saved_six_ways_are_two_rows(lake):
    files = [
        path for path in (data.DATA / "devices").iterdir() if path.stem not in ("session_list_devices", "expected")
    ]
    exporter.export(files, lake)
    found = rows(
        lake, "SELECT name, device_type, memory_limit, incarnation, xla_global_id FROM devices ORDER BY device"
    )
    assert found == [tuple(device.values()) for device in data.expected("devices")]


def test_flat_models():
    for file, model in data.expected("tfdata")["files"].items():
        found = content(data.DATA / "tfdata" / file)
        keys = ("id", "name", "node_class", "inputs", "ratio", "num_elements", "processing_time")
        assert [[n[key] for key in keys] for n in found["tfdata_nodes"]] == [
            [n[key] for key in keys] for n in model["nodes"]
        ]
        parameters = {(p["node_id"], p["name"]): [p["value"], p["state_value"]] for p in found["tfdata_parameters"]}
        assert parameters == {(n["id"], name): pair for n in model["nodes"] for name, pair in n["parameters"].items()}
        assert len(found["tfdata_models"][0]["gap_times"]) == model["gap_times"]


@pytest.mark.parametrize("file", ["model.pb", "model.pbtxt"])
def test_nested_models(file):
    found, nodes = content(data.DATA / "tfdata_tf25" / file), data.expected("tfdata_tf25")["nodes"]
    assert [{key: row[key] for key in nodes[0]} for row in found["tfdata_nodes"]] == nodes
    (model,) = found["tfdata_models"]
    assert (model["output"], model["id_counter"], model["collect_resource_usage"], model["cpu_budget"]) == (
        1,
        7,
        True,
        2,
    )


@pytest.mark.parametrize("name", ["xplane_tf", "xplane_jax"])
def test_profile_totals(name, recorded):
    counts = {
        "lines": "count(*) FROM xplane_lines",
        "events": "count(*) FROM xplane_events",
        "event_metadata": "count(*) FROM xplane_event_metadata",
        "stat_metadata": "count(*) FROM xplane_stat_metadata",
        "plane_stats": "count(*) FROM xplane_plane_stats",
        "metadata_stats": "count(*) FROM xplane_metadata_stats",
        "event_stats": "count(*) FROM xplane_event_stats",
        "sum_duration_ps": "coalesce(sum(duration_ps), 0) FROM xplane_events",
    }
    for index, plane in enumerate(data.expected(name)["planes"]):
        where = f"WHERE run = '{name}' AND plane_index = {index}"
        assert {key: rows(recorded, f"SELECT {sql} {where}")[0][0] for key, sql in counts.items()} == {
            key: plane[key] for key in counts
        }
        kinds = rows(recorded, f"SELECT value_type || '_value', count(*) FROM xplane_event_stats {where} GROUP BY 1")
        assert dict(kinds) == plane["event_stat_kinds"]


def test_public_row_counts_and_sums(public, public_traces):
    sums = {
        "sum_total_bytes": "sum(total_bytes) FROM node_memory",
        "sum_persistent_memory_size": "sum(persistent_memory_size) FROM node_execs",
        "sum_duration_ps": "sum(duration_ps) FROM xplane_events",
    }
    for run, figures in json.loads((public_traces / "expected.json").read_text()).items():
        wanted = {f"count(*) FROM {table}": count for table, count in figures["rows"].items()}
        wanted |= {sql: figures[key] for key, sql in sums.items() if key in figures}
        assert {sql: rows(public, f"SELECT {sql} WHERE run = '{run}'")[0][0] or 0 for sql in wanted} == wanted, run
