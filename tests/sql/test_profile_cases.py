"""Known answers for profiles: written cases, recordings with planted faults, and public files."""

import json

import pytest

import exporter
from exporter.analysis.findings import findings
from exporter.analysis.one_run import RunViews
from exporter.lake.root import Lake
from exporter.sql.snapshot import Snapshot
from tests.support import data
from tests.support.lakes import cli, rows


def answer(lake, run, sql):
    return rows(Snapshot(Lake(lake), run), f"SELECT {sql}")


@pytest.mark.parametrize(
    ("run", "sql", "wanted"),
    [
        (
            "step_number_twice",
            "step, occurrence, wall_ns, utilization FROM device_utilization",
            [(0, 1, 100_000, 0.9), (1, 1, 100_000, 0.9), (0, 2, 100_000, 0.9), (1, 2, 100_000, 0.9)],
        ),
        (
            "collective_wait",
            "compute_ns, transfer_ns FROM step_breakdown WHERE device LIKE '%GPU:0' ORDER BY device",
            [(20_000, 80_000), (90_000, 10_000)],
        ),
        ("collective_wait", "task, slowdown FROM stragglers", [("slow", 4.5), ("fast", 1)]),
        ("tpu_async", "compute_ns, transfer_ns FROM step_breakdown", [(30_000, 70_000)]),
        (
            "two_programs",
            "op_name, total_ns FROM top_ops",
            [("fusion.2", 50_000), ("custom-call.1", 40_000), ("custom-call.1", 30_000)],
        ),
        (
            "command_buffer",
            "op_name, total_ns FROM top_ops",
            [("gemm_kernel", 70_000), ("input_reduce_fusion", 20_000), ("loop_add_fusion", 10_000)],
        ),
        ("aggregated", "calls FROM top_ops", [(50,), (20,), (10,)]),
        ("sparsecore", "device, total_ns FROM top_ops LIMIT 1", [("node0/TPU:0 SparseCore 0", 80_000)]),
        (
            "same_hostname",
            "task, busy_ns, slowdown FROM stragglers",
            [("rank1_node0", 90_000, 2.25), ("rank0_node0", 40_000, 1)],
        ),
        ("two_sessions", "count(DISTINCT capture), max(slowdown) FROM stragglers", [(2, 1)]),
        ("tpu_step_gap", "wall_ns, period_ns FROM step_summary", [(100_000, 400_000)] * 2 + [(100_000, None)]),
        ("cupti_failed", "device, op_type, role FROM ops", [("node0/GPU:0", "MatMul", "launch")]),
        ("cupti_failed", "kernel_ns, compute_ns FROM step_summary", [(None, None)]),
        ("tpu_buffers_dropped", "max(lost_ns) FROM recording_problems", [(800_000,)]),
        ("tpu_buffers_dropped", "utilization, (SELECT count(*) FROM idle_gaps) FROM device_utilization", [(1, 0)]),
        ("offset_overflow", "wall_ns, compute_ns FROM step_summary", [(100_000, 60_000)]),
        ("kernel_end_late", "wall_ns, (SELECT count(duration_ns) FROM ops) FROM step_summary", [(100_000, 2)]),
        ("jax_async", "count(*), round(avg(wall_ns) / 1e6, 1) FROM step_summary", [(16, 12.8)]),
        ("jax_async", "count(DISTINCT op_count), count(*) FILTER (op_count > 0) FROM step_summary", [(1, 16)]),
        ("jax_async", "count(*) FROM recording_problems", [(0,)]),
        (
            "jax_data_parallel",
            "op_name, calls, round(total_ns / 1e6) FROM top_ops WHERE role = 'collective'",
            [("all-reduce.4", 32, 163)],
        ),
        (
            "jax_no_markers",
            "module, executions, (SELECT count(step) FROM ops) FROM programs",
            [("jit_train_step", 16, 0)],
        ),
        (
            "keras_input_bound",
            "count(*), round(sum(wall_ns) / 1e9, 1), max(utilization) < 0.2 FROM device_utilization",
            [(10, 1.4, True)],
        ),
        (
            "keras_input_bound",
            "role, round(total_ns / 1e9, 2) FROM top_ops WHERE op_name = 'Iterator::Root::Prefetch'",
            [("input", 1.23)],
        ),
        ("keras_input_bound", "role FROM top_ops WHERE op_name = 'PyFunc'", [("input",)]),
        (
            "keras_two_epochs",
            "list(step), round(min(wall_ns) / 1e6), round(max(wall_ns) / 1e6) FROM step_summary",
            [([4, 5, 6, 0, 1, 2, 3, 4, 5, 6], 11, 15)],
        ),
        ("keras_two_epochs", "module, executions FROM programs", [("one_step_on_data", 10)]),
    ],
)
@pytest.mark.quick_cases(4)
def test_known_answers(run, sql, wanted, cases_lake):
    assert answer(cases_lake, run, sql) == wanted


@pytest.mark.parametrize(
    ("run", "problem", "words"),
    [
        ("gpu_events_dropped", "profiler_warning", "Detected GPU events dropped on node0"),
        ("cupti_failed", "profiler_error", "Failed to load libcupti"),
        ("tpu_buffers_dropped", "lost_time", "800 us of /device:TPU:0 were lost"),
        ("offset_overflow", "impossible_time", "another clock"),
        ("kernel_end_late", "impossible_time", "ended long after"),
    ],
)
@pytest.mark.slow
def test_a_problem_is_shown_everywhere(run, problem, words, cases_lake, lake):
    assert words in dict(answer(cases_lake, run, "problem, message FROM recording_problems"))[problem]
    assert words in cli("export", data.DATA / f"profile_cases/{run}.pbtxt", lake, "--run", run).stderr
    assert words in cli("status", lake).stdout
    assert words in cli("compare", lake, run, run, status=4).stderr


@pytest.mark.slow
def test_the_report_leads_with_a_problem(cases_lake):
    page = exporter.report(cases_lake, run="gpu_events_dropped")["content"]
    assert "Detected GPU events dropped" in page.partition('class="findings"')[2].partition("</li>")[0]


@pytest.mark.parametrize(
    ("run", "wanted"),
    [
        ("tpu_step_gap", {"Idle between steps"}),
        ("tpu_buffers_dropped", {"Doubtful recording"}),
        ("cupti_failed", {"Doubtful recording", "No GPU kernels were recorded"}),
        ("two_sessions", {"Waiting for the host"}),
        ("keras_input_bound", {"Waiting for input"}),
    ],
)
@pytest.mark.slow
def test_findings(run, wanted, cases_lake):
    titles = {finding.title for finding in findings(RunViews(Lake(cases_lake), run), None)}
    assert titles - {"One op dominates", "Costliest op"} == wanted


def test_an_empty_profile_is_explained(logs, lake):
    summary = exporter.export(data.write(logs / "host.xplane.pb", b""), lake)
    assert "larger than 2 GB" in summary["problems"][0]["message"]
    assert (summary["ok"], summary["warnings"]) == (True, [])


def test_no_advice_to_record_a_profile_beside_one(lake):
    sources = [data.DATA / "tf2/trace_graph", data.DATA / "xplane_tf"]
    for _ in range(2):
        summary = json.loads(cli("export", *sources, lake, "--json").stdout)
        assert ([problem["status"] for problem in summary["problems"]], summary["warnings"]) == (["no_timings"], [])


@pytest.mark.parametrize(
    ("run", "sql", "wanted"),
    [
        ("xplane-tpu", "peak_in_use_bytes FROM peak_memory WHERE allocator = 'TPU_0'", [(21_492_569_216,)]),
        ("xplane-tpu", "role, round(share, 2) FROM op_types WHERE op_type = 'copy-done'", [("copy", 0.24)] * 4),
        ("xplane-tpu", "executions FROM programs WHERE module = 'jit_f'", [(100,)] * 4),
        (
            "xplane-tpu-marked",
            "list(step ORDER BY start_ns) FROM ops WHERE op_name = 'copy-done' GROUP BY device",
            [(list(range(100, 200)),)] * 4,
        ),
        (
            "xplane-mi300-gemm",
            "count(DISTINCT program_id), max(total_ns), arg_max(calls, total_ns) FROM top_ops "
            "WHERE op_name = 'custom-call.1'",
            [(5, 1_833_003, 3)],
        ),
        (
            "xplane-mi300-conv-legacy",
            "role, sum(duration_ns) FROM ops GROUP BY 1 ORDER BY 1",
            [("compute", 3_586_493), ("copy", 889_028)],
        ),
        ("xplane-gpu-jax", "module, executions FROM programs", [("jit_loss_fn", 5)]),
        ("xplane-gpu-keras", "role FROM ops WHERE op_name = 'GatherV2'", [("input",)]),
    ],
)
def test_public_answers(run, sql, wanted, public_export):
    assert answer(public_export["lake"], run, sql) == wanted
