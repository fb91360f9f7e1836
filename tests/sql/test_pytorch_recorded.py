"""Real traces of PyTorch's, against figures that were worked out from their JSON alone."""

import json

import pytest

import exporter
from tests.support import data
from tests.support.lakes import cli, rows

PLANTED = data.DATA / "pytorch"
_KERNELS = "FROM ops WHERE lane LIKE 'stream%' AND starts_with(device, $host || '/')"
_EVENTS = "FROM kineto_events WHERE starts_with(device, $host || '/')"
_BY_STEP = {
    "step_marker_ns": f"SELECT step, duration_ns {_EVENTS} AND name LIKE 'ProfilerStep#%' AND contains(device, 'CPU')",
    "step_compute_ns": "SELECT step, kernel_ns FROM step_summary WHERE host = $host",
    "step_dataloader_ns": """SELECT s.step, sum(duration_ns) FROM kineto_host_spans AS s JOIN traces USING (trace_id)
        WHERE host = $host AND cause = 'input' GROUP BY ALL""",
    "step_gloo_ns": """SELECT step, sum(duration_ns) FROM collectives
        WHERE device = $host || '/CPU:0' AND op_name LIKE 'gloo:%' GROUP BY ALL""",
}
_NO_STEP = f"SELECT coalesce(sum(duration_ns), 0) {_KERNELS} AND role = 'compute' AND step IS NULL"
_COSTLIEST = """SELECT {{'name': kernel_name, 'ns': sum(total_ns)}} FROM kernels
    WHERE starts_with(device, $host || '/') AND role IN {} GROUP BY kernel_name
    QUALIFY rank() OVER (ORDER BY sum(total_ns) DESC) = 1"""
_SINGLE = {
    "steps": "SELECT list(step ORDER BY step) FROM step_summary WHERE host = $host",
    "kernels": f"SELECT count(*) {_KERNELS} AND role <> 'copy'",
    **{
        f"{role}_ns": f"SELECT coalesce(sum(duration_ns), 0) {_KERNELS} AND role = '{role}'"
        for role in ("compute", "collective", "copy")
    },
    "costliest_kernel": _COSTLIEST.format(["compute", "collective"]),
    "costliest_compute_kernel": _COSTLIEST.format(["compute"]),
}
_PEAKS = {
    "peak_allocated_bytes": """SELECT allocator, max(peak_in_use_bytes) FROM peak_memory WHERE task = $host
        GROUP BY ALL HAVING count(peak_in_use_bytes) > 0""",
    "peak_running_sum_bytes": """SELECT if(contains(device, 'GPU'), 'GPU_' || device[-1], 'cpu'), max(level) FROM (
            SELECT device, sum(change_bytes) OVER (PARTITION BY device ORDER BY time_ns, event_id) AS level
            FROM kineto_allocations WHERE in_use_bytes IS NULL AND starts_with(device, $host)
        ) GROUP BY ALL""",
}


def check(folder, lake):
    for run, ranks in json.loads((folder / "expected.json").read_text()).items():
        assert exporter.export(folder / run, lake, run=run)["ok"]
        db = exporter.connect(lake, run=run)
        for wanted in ranks.get("ranks", ranks).values():
            ((host,),) = db.execute(
                "SELECT host FROM traces WHERE ends_with(source, $1)", [wanted.pop("file")]
            ).fetchall()

            def found(sql, db=db, host=host):
                return db.execute(sql, {"host": host}).fetchall()

            if "dataloader_share" in wanted:
                share = """SELECT sum(duration_ns) FILTER (cause = 'input') / sum(duration_ns) FROM step_causes
                    WHERE starts_with(device, $host)"""
                assert found(share)[0][0] == pytest.approx(wanted.pop("dataloader_share"), abs=2e-4), run
            outside = wanted.pop("compute_without_launch_ns", 0) + wanted.pop("compute_launched_outside_steps_ns", 0)
            assert found(_NO_STEP) == [(outside,)], run
            for key, value in wanted.items():
                if key in _BY_STEP:
                    assert dict(found(_BY_STEP[key])) == {int(step): ns for step, ns in value.items() if ns}, (run, key)
                elif key in _PEAKS:
                    named = {"cpu" if place[0] == "0" else f"GPU_{place[2:]}": size for place, size in value.items()}
                    assert dict(found(_PEAKS[key])) == named, (run, key)
                else:
                    assert (value,) in found(_SINGLE[key]), (run, key)  # two kernels may tie


@pytest.mark.slow
def test_every_figure_of_the_recordings(lake):
    check(PLANTED, lake)


def test_every_figure_of_the_third_party_traces(public_traces, lake):
    check(public_traces / "pytorch", lake)
    assert (
        rows(lake, "SELECT count(*) FROM step_causes GROUP BY trace_id, step HAVING abs(sum(share) - 1) > 1e-9") == []
    )


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    lake = tmp_path_factory.mktemp("pytorch")
    exporter.export(PLANTED, lake)
    return lake


def faults(lake, run):
    (explained,) = exporter.explain(lake, run=run)["runs"]
    return [finding for finding in explained["findings"] if finding["level"] != "note"]


@pytest.mark.slow
def test_explain_names_the_slow_loader_and_the_slow_rank_and_nothing_in_the_clean_run(planted):
    (loader,), (straggler, *_) = faults(planted, "slow_loader"), faults(planted, "ddp_slow_rank")
    assert loader["title"] == "Waiting for input" and "num_workers" in loader["advice"]
    assert straggler["text"].startswith("rank1 works")
    assert faults(planted, "clean") == []
    assert "record with with_stack=True" in cli("explain", planted, "--run=slow_loader").stdout


def test_flops_are_those_that_the_profiler_counted(planted):
    for run, wanted in json.loads((PLANTED / "expected.json").read_text()).items():
        sql = f"""SELECT op_type, sum(flops) FROM op_runs JOIN op_kinds USING (run, op_id)
            WHERE run = '{run}' AND flops > 0 AND NOT starts_with(op_runs.device, 'rank1') GROUP BY ALL"""
        counted = wanted["profiler_flops"].get("0", wanted["profiler_flops"])
        assert dict(rows(planted, sql)) == {name: counted[name] for name in ("aten::addmm", "aten::mm")}
    assert rows(planted, "SELECT flops_per_step FROM runs WHERE run = 'clean'") == [(512 * (5 * 768 * 768 + 3 * 7680),)]


def test_the_other_commands_take_them(planted):
    result = json.loads(cli("compare", planted, "clean", "slow_loader", "--json", status=3).stdout)
    assert "input" in json.dumps(result["causes"])
    assert len(exporter.history(planted)["runs"]) == 3
    events = json.loads(exporter.timeline(planted, run="slow_loader", step=4)["content"])["traceEvents"]
    assert {"aten::addmm", "waiting for _SingleProcessDataLoaderIter"} <= {event["name"] for event in events}
