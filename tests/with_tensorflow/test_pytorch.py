"""Against PyTorch's own count of FLOPs, and against HolisticTraceAnalysis."""

import json
import sys

import pytest

import exporter
from tests.support.data import ROOT
from tests.support.installs import run
from tests.support.lakes import rows


@pytest.mark.parametrize("case", ["detailed", "checkpoint", "convolutions"])
def test_a_fresh_recording(case, logs, lake):
    counted = json.loads(run(sys.executable, ROOT / "tests/record/torch_loop.py", logs, case).splitlines()[-1])
    exporter.export(logs, lake)
    ((flops, recomputed),) = rows(lake, "SELECT DISTINCT flops, recomputed_flops FROM step_summary")
    ((attention,),) = rows(
        lake, "SELECT sum(flops * executions) // 5 FROM op_costs WHERE contains(op_type, 'attention')"
    )
    if case == "convolutions":  # PyTorch counts the weights' gradient of a convolution in two groups as if it had one
        assert flops == counted["flops_per_step"] - 2 * 4 * 8 * 8 * 128 * 32 * 9
    else:  # and it does not count attention on a CPU
        assert flops + recomputed - attention == counted["flops_per_step"]
        assert rows(lake, "SELECT DISTINCT repeats FROM layer_costs WHERE contains(layer, 'Block_*')") == [(3,)]
    assert (recomputed > 0) == (case == "checkpoint")
    assert rows(lake, "FROM recording_problems") == []


# HTA measures from a GPU's first event to its last, and not by step. It calls copies and collectives non-compute.
_UNIONS = """
WITH work AS (FROM ops WHERE lane LIKE 'stream%' AND starts_with(device, 'rank' || {rank} || '/') AND {condition}),
reaches AS (
    SELECT start_ns, start_ns + duration_ns AS end_ns,
        max(end_ns) OVER (ORDER BY start_ns, source_row ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reach
    FROM work
)
SELECT sum(greatest(0, end_ns - greatest(start_ns, reach))) / 1000, (max(end_ns) - min(start_ns)) / 1000, count(*)
FROM reaches
"""
_HAS_LAUNCH = """(trace_id, source_row) IN (
    SELECT (trace_id, event_id) FROM kineto_events WHERE (trace_id, args ->> 'correlation') IN (
        SELECT (trace_id, args ->> 'correlation') FROM kineto_events WHERE category = 'cuda_runtime'))"""


@pytest.mark.parametrize("name", ["v100_dlrm_8_ranks", "a100_ddp_nccl_sizes", "a100_cuda_graphs_compile"])
def test_compute_communication_and_idle_time_agree_with_hta(name, public_traces, lake):
    """It trims each kernel to whole microseconds. If there are several steps, it drops kernels without a launch."""
    from hta.trace_analysis import TraceAnalysis

    folder = public_traces / "pytorch" / name
    exporter.export(folder, lake)
    analysis = TraceAnalysis(trace_dir=str(folder), include_last_profiler_step=True)
    has_fractions = rows(lake, "SELECT bool_or(duration_ns % 1000 > 0) FROM ops") == [(True,)]
    kept = _HAS_LAUNCH if rows(lake, "SELECT count(DISTINCT step) FROM step_summary") > [(1,)] else "true"
    for theirs in analysis.get_temporal_breakdown(visualize=False).to_dict("records"):
        ((compute, _, _),), ((busy, whole, kernels),) = (
            rows(lake, _UNIONS.format(rank=theirs["rank"], condition=f"{kept} AND {condition}"))
            for condition in ("role = 'compute'", "true")
        )
        trimmed = 2 * kernels if has_fractions else 0
        assert 0 <= compute - theirs["compute_time(us)"] <= trimmed
        assert abs(busy - compute - theirs["non_compute_time(us)"]) <= trimmed
        assert abs(whole - busy - theirs["idle_time(us)"]) <= trimmed
