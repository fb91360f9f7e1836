"""Absurd numbers in one run are unknown there, and break no view for the others."""

import json
import random

import pytest

import exporter
from exporter.protobuf.pool import descriptor
from exporter.sql import catalog
from tests.support import data
from tests.support.lakes import rows
from tests.support.report import Page

MOST = 2**63 - 1
EXTREMES = [0, 0, 1, 1000, -1, MOST, -MOST - 1, 9 * 10**18, 9 * 10**15, 10**17, 10**18, 10**14 - 1, -(10**17)]


def numbers(dice, proto):
    fields = [f.name for f in descriptor(proto).fields if f.type == f.TYPE_INT64 and not f.name.endswith("_ids")]
    return {name: dice.choice(EXTREMES) for name in fields}


def absurd_step(dice):
    def node():
        used = {"allocator_name": "cpu", "allocation_records": [numbers(dice, "AllocationRecord") for _ in range(3)]}
        return {
            "node_name": dice.choice(["a/b", "RecvTensor", "MEMCPYHtoD"]),
            "timeline_label": "a/b = Op(a/b)",
            "memory": [used | numbers(dice, "AllocatorMemoryUsed")],
            "memory_stats": numbers(dice, "MemoryStats"),
            **numbers(dice, "NodeExecStats"),
        }

    longest = {"node_name": "a/b", "all_start_nanos": 1, "all_end_rel_nanos": 10**17}
    devices = ["/job:w/task:0/cpu:0", "/job:w/task:1/cpu:0", data.GPU, "/gpu:0/stream:all"]
    return data.stats({device: [node() for _ in range(30)] + [longest] * 100 for device in devices})


def absurd_profile(dice):
    def event():
        sizes = {name: dice.choice(EXTREMES) for name in ("allocation_bytes", "bytes_allocated", "bytes_reserved")}
        memory = sizes | {"allocator_name": "cpu", "addr": 1, "tf_op": "a"}
        kinds = [("a:Op", {}), ("train", {"step_num": dice.choice([1, 2, MOST])}), ("MemoryAllocation", memory)]
        name, stats = dice.choice([*kinds, ("MemoryDeallocation", memory)])
        return name, 0, 0, stats

    planes = {"/host:CPU": ["a", "b", "c"], "/device:GPU:0": ["Stream #1", "Stream #2", "Steps"]}
    space = data.profile({p: {line: [event() for _ in range(20)] for line in lines} for p, lines in planes.items()})
    for line in (line for plane in space.planes for line in plane.lines):
        line.timestamp_ns = dice.choice(EXTREMES)
        for each in line.events:
            each.offset_ps, each.duration_ps = dice.choices(EXTREMES, k=2)
    return space


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    lake, dice = tmp_path_factory.mktemp("mixed"), random.Random(0)
    for run in ("absurd", "other"):
        with exporter.Writer(lake, run) as writer:
            for step in (-MOST, 1, 2, 3, 4, MOST):
                writer.add(absurd_step(dice), step)
            for _ in range(20):
                writer.add(absurd_profile(dice))
    exporter.export(data.EXAMPLES / "cnn", lake)
    return lake


@pytest.mark.slow
def test_every_view_answers_and_the_sound_run_is_as_it_was(mixed):
    whole, sound = exporter.connect(mixed), exporter.connect(mixed, run="cnn")
    for view in catalog.public_views():
        if view.is_macro:
            assert whole.sql(f"FROM {view.name}('absurd', 'other')").fetchall()
            continue
        exact = f"SELECT COLUMNS(lambda c: c NOT LIKE '%share' AND c NOT LIKE 'trend%') FROM {view.name}"
        of_the_sound_run = [row for row in whole.sql(exact).fetchall() if row[0] == "cnn"]
        assert sorted(of_the_sound_run, key=repr) == sorted(sound.sql(exact).fetchall(), key=repr), view.name


@pytest.mark.slow
def test_the_commands_answer(mixed):
    findings = exporter.explain(mixed, run="absurd")["runs"][0]["findings"]
    assert findings[0]["title"] == "Doubtful recording"
    assert all(0 <= finding["share"] <= 1 for finding in findings if finding["share"] is not None)
    assert exporter.compare(mixed, "absurd", "other")["verdict"] == "doubtful_recording"
    assert Page(mixed, "absurd", against="other").findings[0].startswith("Doubtful recording")
    slices = json.loads(exporter.timeline(mixed, run="absurd", step=1)["content"])["traceEvents"]
    assert min(one["dur"] for one in slices if one["ph"] == "X") >= 0


def test_a_sum_that_does_not_fit_is_null_not_the_largest_that_does(lake_of):
    used = [data.memory((at, MOST - 5))[0] for at in (1, 2)]
    lake = lake_of(data.stats([data.node("a", 0, 3, memory=used)]))
    assert rows(lake, "SELECT live_bytes FROM memory_timeline ORDER BY time_ns") == [(MOST - 5,), (None,)]
    assert rows(lake, "SELECT peak_bytes, peak_time_ns FROM peak_memory") == [(None, None)]
    assert rows(lake, "SELECT peak_bytes, wall_ns FROM step_summary") == [(None, 3000)]
    assert rows(lake, "SELECT total_bytes FROM op_memory") == [(None,)]
    assert rows(lake, "SELECT left_bytes FROM memory_growth") == [(None,)]
