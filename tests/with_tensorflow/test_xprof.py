"""Op calls, op times and step times against xprof's own, on the same files."""

import json
import shutil

import pytest
from xprof.convert import raw_to_tool_data

import exporter
from exporter.sql.script import literal
from tests.support import data
from tests.support.lakes import rows


@pytest.fixture
def profile(request, logs, lake):
    name = request.param
    folder = data.DATA / name if (data.DATA / name).exists() else request.getfixturevalue("public_traces") / name
    copy = shutil.copyfile(next(folder.rglob("*.xplane.pb")), logs / "host.xplane.pb")  # xprof writes beside it
    exporter.export(copy, lake)
    return copy


def xprof(file, tool, table=0):
    found = json.loads(raw_to_tool_data.xspace_to_tool_data([str(file)], tool, {})[0])
    found = found if isinstance(found, dict) else [part for part in found if "cols" in part][table]
    names = [column["id"] for column in found["cols"]]
    return [
        {name: cell and cell.get("v") for name, cell in zip(names, row["c"], strict=False)}
        for row in found.get("rows", [])
    ]


def assert_same_ops(theirs, lake, condition):
    totals = {}
    for name, calls, micros in theirs:
        before = totals.get(name, (0, 0))
        totals[name] = before[0] + calls, before[1] + micros * 1000
    ours = {
        name: rest
        for name, *rest in rows(
            lake, f"SELECT op_name, count(*), sum(duration_ns) FROM ops WHERE {condition} GROUP BY 1"
        )
    }
    assert ours.keys() == totals.keys() != set()
    for name, (calls, nanos) in totals.items():
        assert ours[name] == [calls, pytest.approx(nanos, abs=calls)], name


@pytest.mark.parametrize("profile", ["xplane_tf", "xplane-gpu-keras", "xplane-gpu-workers"], indirect=True)
def test_host_ops_and_step_times(profile, lake):
    ops = [op for op in xprof(profile, "framework_op_stats") if op["type"] != "IDLE" and op["total_time"]]
    # xprof counts an allocator event that names an op as a call of it, and lists at most 500 ops.
    allocations = dict(rows(lake, "SELECT op_name, count(*) FROM _allocator_events GROUP BY 1"))
    listed = ", ".join(literal(op["operation"]) for op in ops)
    assert_same_ops(
        [(op["operation"], op["occurrences"] - allocations.get(op["operation"], 0), op["total_time"]) for op in ops],
        lake,
        f"lane NOT LIKE 'Stream #%' AND ({len(ops) > 450} IS false OR op_name IN ({listed}))",
    )
    steps = [(round(step["stepTimeMs"] * 1e6),) for step in xprof(profile, "overview_page", table=1)]
    assert rows(lake, "SELECT wall_ns FROM step_summary") == steps


@pytest.mark.parametrize("profile", ["xplane-tpu", "xplane-gpu-jax"], indirect=True)
def test_xla_ops(profile, lake):
    ops = [op for op in xprof(profile, "hlo_stats") if op["hlo_op_name"] != "IDLE"]
    assert_same_ops([(op["hlo_op_name"], op["occurrences"], op["total_time"]) for op in ops], lake, "role = 'compute'")


@pytest.mark.parametrize("profile", ["xplane-gpu-workers"], indirect=True)
def test_kernels_that_xprof_leaves_out_equal_the_profiles_own_summary(profile, lake):
    assert [op["type"] for op in xprof(profile, "framework_op_stats") if op["host_or_device"] == "Device"] == ["IDLE"]
    summary = rows(
        lake, "SELECT split_part(name, ':', 1), 1, duration_ps / 1e6 FROM xplane_events WHERE line = 'TensorFlow Ops'"
    )
    assert_same_ops(summary, lake, "role = 'compute' AND lane LIKE 'Stream #%'")
