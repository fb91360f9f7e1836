"""timeline.json: its forms, its steps, and other Chrome traces."""

import gzip
import json
import re

import pytest

import exporter
from exporter.base import limits, spool
from exporter.families.step_stats.timeline import steps
from exporter.sql import catalog
from tests.fuzz import readers
from tests.support import data
from tests.support.lakes import content, rows
from tests.support.timelines import proto, small_step, timeline

RECORDED = data.DATA / "timelines"
PLAIN = (RECORDED / "plain/timeline_10.json").read_text()
KEPT = "raw_device, op_name, op_type, all_start_micros, all_end_rel_micros"


@pytest.mark.parametrize(
    ("rendering", "original"),
    [
        ("plain", "cnn/run_metadata/step_10.pb"),
        ("memory", "cnn/run_metadata/step_10.pb"),
        ("cluster", "cluster/events"),
    ],
)
def test_it_gives_the_ops_types_and_times_of_its_proto(rendering, original, lake):
    exporter.export(RECORDED / rendering, lake, run="json")
    exporter.export(data.DATA / original, lake, run="proto")
    (step,) = rows(lake, "SELECT step FROM traces WHERE run = 'json'")[0]
    for sql in (f"SELECT {KEPT} FROM node_execs", "SELECT device, op_type, role FROM ops"):
        ours, theirs = (
            rows(lake, f"{sql} WHERE run = '{r}' AND step = {step} ORDER BY ALL") for r in ("json", "proto")
        )
        assert ours and ours == theirs
    longest = "SELECT arg_max(op_name, duration_ns) FROM critical_path WHERE step = {} GROUP BY run"
    first, second = rows(lake, longest.format(step))
    assert first == second


def test_what_it_does_not_hold_is_unknown(lake):
    exporter.export([RECORDED / "memory", RECORDED / "cluster"], lake)
    for sql in (
        "SELECT thread_id, scheduled_micros, op_end_rel_micros, all_start_nanos FROM node_execs",
        "SELECT queue_ns FROM ops",
        "SELECT COLUMNS('_ns$') FROM scheduling_delay",
        "SELECT peak_bytes FROM step_summary",
        "SELECT peak_bytes FROM runs",
        "SELECT source, size_bytes FROM transfers",
    ):
        assert {value for row in rows(lake, sql) for value in row} == {None}, sql
    for view in catalog.public_views():
        if view.topic == "memory":
            assert rows(lake, f"FROM {view.name}") == [], view.name
    for name in ("top_ops", "op_types", "step_breakdown", "step_causes", "device_utilization", "idle_gaps", "scopes"):
        assert rows(lake, f"FROM {name}"), name


FORMS = {
    "gzip": lambda: gzip.compress(PLAIN.encode()),
    "BOM and CRLF": lambda: PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda: PLAIN.encode("utf-16"),
    "one line, sorted": lambda: json.dumps(json.loads(PLAIN), sort_keys=True, separators=(",", ":")),
    "a quoted string": lambda: json.dumps(PLAIN),
    "only the events": lambda: json.dumps(json.loads(PLAIN)["traceEvents"]),
    "other keys": lambda: json.dumps({"displayTimeUnit": "ns", "x": [{"ph": "X"}], **json.loads(PLAIN), "y": [{}]}),
    "floats": lambda: re.sub(r'("(ts|dur)": \d+)', r"\1.0", PLAIN),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_another_way(form, logs):
    assert content(data.write(logs / "t_10", FORMS[form]())) == content(RECORDED / "plain")


def test_inputs_are_in_order_of_number(logs):
    inputs = {f"input{n}": f"x{n}" for n in range(12)}
    text = timeline({data.CPU: [("a", 0, 1)]}).replace('"op": "Op"', f'"op": "Op", {json.dumps(inputs)[1:-1]}')
    (node,) = content(data.write(logs / "t", json.dumps(json.loads(text), sort_keys=True)))["node_execs"]
    assert node["timeline_label"] == f"a = Op({', '.join(inputs.values())})"


def test_a_series_takes_its_steps_from_the_names(lake):
    exporter.export(RECORDED / "hook", lake)
    assert rows(lake, "SELECT step, step_origin FROM traces ORDER BY step") == [(10, "file_name"), (20, "file_name")]


def ops_by_step(lake):
    return rows(lake, "SELECT step, device, list(op_name ORDER BY op_name) FROM ops GROUP BY ALL ORDER BY ALL")


def test_a_merged_file_is_cut_into_steps_and_swapped_devices_are_put_right(logs, lake, monkeypatch):
    monkeypatch.setattr(steps, "_OPS_TOGETHER", 4)
    monkeypatch.setattr(spool, "_IN_MEMORY_BYTES", 1)
    merged = timeline(small_step(0), small_step(1, data.GPU, data.CPU), small_step(2))
    exporter.export(data.write(logs / "timeline_merged_3_runs.json", merged), lake)
    each = [("CPU:0", ["_SOURCE", "parse", "read"]), ("GPU:0", ["_SOURCE", "mm", "relu"])]
    assert ops_by_step(lake) == [(step, *one) for step in range(3) for one in each]
    assert rows(lake, "SELECT problem FROM recording_problems WHERE problem <> 'no_kernels'") == []


def test_neither_a_gap_nor_a_functions_source_begins_a_step(logs, lake):
    one = {data.CPU: [("_SOURCE", 0, 1), ("a", 50, 1), ("_SOURCE", 60, 1), ("b", 62, 1), ("call", 55, 10)]}
    two = {data.CPU: [(name, start + 100, length) for name, start, length in one[data.CPU]]}
    exporter.export(data.write(logs / "t.json", timeline(one, two)), lake)
    assert rows(lake, "SELECT step, count(*) FROM node_execs GROUP BY ALL ORDER BY ALL") == [(0, 5), (1, 5)]


@pytest.mark.parametrize(
    ("later", "doubted"),
    [
        ({data.CPU: [("save", 100, 1)], data.GPU: small_step(1)[data.GPU]}, "CPU:0"),
        (small_step(1) | {"third": [("other", 100, 1)]}, "unknown"),
    ],
)
def test_devices_that_cannot_be_matched_are_reported(later, doubted, logs, lake):
    summary = exporter.export(data.write(logs / "t.json", timeline(small_step(0), later)), lake)
    sql = "SELECT step, message FROM recording_problems JOIN traces USING (trace_id) WHERE problem LIKE 'uncertain%'"
    ((step, message),) = rows(lake, sql)
    assert step == 1 and message.endswith(doubted)
    assert any(message in warning for warning in summary["warnings"])
    assert message in [problem["message"] for problem in exporter.status(lake)["recording_problems"]]


def test_steps_may_be_merged_in_any_order(logs, lake):
    for devices in ([data.CPU], [data.CPU, data.GPU]):
        merged = timeline(*({device: small_step(n)[device] for device in devices} for n in (12, 3, 6, 1)))
        exporter.export(data.write(logs / "t.json", merged), lake, replace=True)
        assert rows(lake, "SELECT step, wall_ns FROM step_summary") == [(step, 14_000) for step in range(4)]


def test_a_clusters_steps_in_any_order(logs, lake):
    events = json.loads((RECORDED / "cluster/timeline_1.json").read_text())["traceEvents"]
    moved = [event | {"ts": event["ts"] + shift} for shift in (-(10**6), 10**6) for event in events if "ts" in event]
    exporter.export(data.write(logs / "t.json", json.dumps(events + moved)), lake)
    assert rows(lake, "SELECT count(*) FROM node_execs GROUP BY step") == [(47,)] * 3


def test_a_device_that_is_listed_later_may_have_run_earlier(logs, lake):
    events = json.loads(timeline({data.CPU: small_step(0)[data.CPU], data.GPU: small_step(1)[data.GPU]}))["traceEvents"]
    data.write(logs / "t.json", json.dumps(events[:5] + events[8:] + events[5:8]))
    assert exporter.export(logs, lake)["traces"] == 1


def test_overlapping_steps_of_one_device_show_in_their_arrows(logs, lake):
    events = json.loads(timeline(*({data.CPU: small_step(n)[data.CPU]} for n in (0, 0.1))))["traceEvents"]
    arrow = [{"ph": "s", "id": 0}]
    summary = exporter.export(data.write(logs / "t.json", json.dumps(events[:6] + arrow + events[6:] + arrow)), lake)
    assert "merges steps that overlap" in summary["warnings"][0]


def test_compare_does_not_take_unknown_memory_for_none(logs, lake):
    for step in range(8):
        data.write(logs / f"json/{step}.json", timeline(small_step(step)))
        data.write(logs / f"proto/step_{step}.pb", proto(small_step(step), 2**30))
    exporter.export(logs, lake)
    for pair in (("json", "proto"), ("proto", "json")):
        result = exporter.compare(lake, *pair)
        assert (result["regressions"], result["improvements"]) == ([], [])
        assert set(rows(lake, f"SELECT change_bytes FROM regressions{pair}")) == {(None,)}


def test_steps_that_overlap_are_reported(logs, lake):
    summary = exporter.export(data.write(logs / "t.json", timeline(small_step(0), small_step(0.1))), lake)
    assert summary["traces"] == 1 and "merges steps that overlap" in " ".join(summary["warnings"])


GOOD = timeline(small_step(0), indent=1)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (GOOD[:-40], r"cut short at line \d+, after [\d,]+ bytes"),
        (gzip.compress(GOOD.encode())[:-9], "cut short"),
        (GOOD.replace('"relu"', "relu"), r"between lines 1 and \d+ .*relu"),
        (GOOD + GOOD, "a file of its own"),
        (GOOD.replace('"dur": 4', '"dur": 4.5'), "event 6 .* its dur must be a whole number"),
        (GOOD.replace('"dur"', '"length"'), "event 6 .* it has no 'dur'"),
        (GOOD.replace("relu", "größe").encode("cp1252"), f"byte {GOOD.index('relu') + 2:,} is not valid utf-8"),
        (GOOD[:60], "cut short"),
        (GOOD.replace('"pid": 3,', '"pid": 1,'), "second name"),
        (GOOD[:-3] + "," + "[" * 1_000_000, "nested more than 100"),
        (GOOD.replace("relu", "x" * 5 * 2**20), "longer than the limit of 4 MiB"),
    ],
    ids=lambda value: value[:20] if len(value) < 50 else "",
)
def test_a_fault_stores_no_part_of_a_step(saved, cause, logs, lake):
    data.write(logs / "t.json", saved)
    summary = exporter.export(logs, lake)
    assert (summary["ok"], summary["traces"]) == (False, 0)
    assert re.search(cause, summary["problems"][0]["message"])


def test_the_limit_on_a_steps_ops(logs, lake, monkeypatch):
    monkeypatch.setattr(limits, "TIMELINE_STEP_OPS", 5)
    (problem,) = exporter.export(data.write(logs / "t.json", GOOD), lake)["problems"]
    assert "more than the limit of 5 ops" in problem["message"]


@pytest.mark.parametrize(
    ("saved", "what"),
    [
        ((RECORDED / "tfprof/graph.json_1").read_text(), "tfprof.* export the RunMetadata"),
        (json.dumps({"traceEvents": [{"ph": "X", "name": "paint"}]}), "not one that PyTorch"),
        (json.dumps([{"name": "mm", "ph": "X", "ts": 1, "pid": "CPU functions"}]), "PyTorch"),
    ],
    ids=["tfprof", "a browser's", "old PyTorch"],
)
def test_other_chrome_traces_are_named_unless_beside_their_profile(saved, what, logs, lake):
    for folder in ("alone", "beside"):
        path = data.write(logs / folder / "vm.trace.json.gz", saved)
    data.write(logs / "beside/vm.xplane.pb", next((data.DATA / "xplane_tf").rglob("*.xplane.pb")).read_bytes())
    summary = exporter.export(logs, lake)
    (warning,) = summary["warnings"]
    assert re.search(f"alone/vm.trace.json.gz: .*{what}", warning)
    assert (summary["ok"], summary["sources"]["skipped"]) == (True, 2)
    assert exporter.export(logs, lake)["warnings"] == []
    assert re.search(what, exporter.export(path, lake)["problems"][0]["message"])


def test_fuzzing():
    tried, read = readers.fuzz(readers.try_timeline, 1, lambda tried: tried < 200)
    assert 0.2 * tried < read < 0.9 * tried


def test_public_timelines(public, public_traces):
    for run, wanted in json.loads((public_traces / "timelines.json").read_text()).items():
        of_run = f"WHERE run = '{run}'"
        counts = rows(public, f"SELECT count(DISTINCT step), count(*) FROM node_execs {of_run}")
        assert counts == [(wanted["steps"], wanted["node_execs"])], run
        found = dict(rows(public, f"SELECT raw_device, sum(all_end_rel_micros) FROM node_execs {of_run} GROUP BY ALL"))
        if "merged" in run:  # its fifth step lists the GPU before the CPU
            moved = [name for name in found if "/job:" in name]
            assert sum(map(found.pop, moved)) == sum(map(wanted["duration_us_by_raw_device"].pop, moved))
            sql = f"SELECT count(*) FROM node_execs {of_run} AND raw_device LIKE '%cpu:0' GROUP BY step"
            assert len(set(rows(public, sql))) == 1
        assert found == wanted["duration_us_by_raw_device"], run
        if "wall_us" in wanted:
            assert rows(public, f"SELECT wall_ns FROM step_summary {of_run}") == [(wanted["wall_us"] * 1000,)], run
    assert rows(public, "SELECT run FROM recording_problems WHERE problem = 'uncertain_merge'") == []
    copies = "SELECT count(*) FROM ops WHERE run = 'timeline-gpu-two-2020' AND role = 'copy'"
    assert rows(public, copies) == [(4,)]
