"""What matters about a run, in plain sentences, each with the query behind it."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from exporter.report.run_views import Row, RunViews
from exporter.sql.script import literal
from exporter.units import counted, duration, percent, size


@dataclass(frozen=True)
class Finding:
    """Names in `sentence` stand as {0}, {1} and so on, so that the page can set them apart."""

    weight: float  # roughly the share of a step at stake; above 1 for what ends or fails a run
    title: str
    sentence: str
    names: tuple[str, ...]
    sql: str = ""


Draft = tuple[float, str, str, *tuple[str, ...]] | None

_WAITING_TYPES = ("Dataset", "IteratorGetNext", "IteratorGetNextAsOptional", "QueueDequeueV2", "_Send", "_Recv")


def _dominant_op(row: Row) -> Draft:
    share = row["share"] or 0
    time = f"{duration(row['median_ns'])} in a typical step" if row["steps"] else f"{duration(row['total_ns'])} in all"
    sentence = f"{{0}} on {{1}} takes {percent(share)} of all compute time, {time}."
    if row["op_type"] in _WAITING_TYPES:
        sentence += " An op of this type mostly waits for its input."
    title = "One op dominates" if share >= 0.3 else "Costliest op"
    return share, title, sentence, row["op_name"], row["device"]


def _idle_device(row: Row) -> Draft:
    if row["utilization"] >= 0.5:
        return None
    sentence = f"{{0}} computes for only {percent(row['utilization'])} of a typical step."
    return (1 - row["utilization"]) / 2, "Idle device", sentence, row["device"]


def _straggler(row: Row) -> Draft:
    if (row["slowdown"] or 0) < 1.2 or row["slowest_in"] * 2 <= row["steps"]:
        return None
    sentence = (
        f"{{0}} works {row['slowdown']:.1f} times as long as its peers, {duration(row['excess_ns'])} more a step, "
        f"and is the slowest in {row['slowest_in']} of {counted(row['steps'], 'step')}."
    )
    return 1 - 0.5 / row["slowdown"], "Straggler", sentence, row["task"]


def _near_limit(row: Row) -> Draft:
    if row["limit_share"] < 0.8:
        return None
    sentence = f"{{0}} on {{1}} reaches {percent(row['limit_share'])} of its limit of {size(row['limit_bytes'])}."
    return 0.2 + row["limit_share"], "Memory near the limit", sentence, row["allocator"], row["task"]


def _growth(row: Row) -> Draft:
    sentence = f"{{0}} on {{1}} grows steadily, by {size(row['trend_bytes_per_step'])} a step."
    return 1.0, "Growing memory", sentence, row["allocator"], row["task"]


def _input_stage(row: Row) -> Draft:
    sentence = (
        f"Node {row['node_id']}, {{0}}, limits the input pipeline: it costs {duration(row['cost_ns'])} "
        f"for each element of output, at a parallelism of {row['parallelism']:g}."
    )
    return 0.6, "Limiting input stage", sentence, row["name"]


def _no_kernels(row: Row) -> Draft:
    sentence = "The trace has launches on {0} but no kernels, so GPU time is unknown and no figure here includes it."
    return 1.5, "No GPU kernels were recorded", sentence, row["device"]


def _slow_step(row: Row) -> Draft:
    sentence = f"Step {row['step']} took {duration(row['wall_ns'])}, {row['wall_vs_median']:.1f} times the median."
    return 0.1, "Slow step", sentence


_CHECKS: list[tuple[Callable[[Row], Draft], str]] = [
    (
        _dominant_op,
        """
        SELECT * FROM top_ops
        WHERE {run} AND median_ns IS NOT NULL
          AND NOT EXISTS (FROM step_summary WHERE {run} AND launch_ns > 0 AND kernel_ns IS NULL)
        ORDER BY steps = 0, total_ns DESC LIMIT 1""",
    ),
    (
        _idle_device,
        r"""
        SELECT device, median(utilization) AS utilization
        FROM device_utilization
        WHERE {run} AND utilization IS NOT NULL
          -- Beside an accelerator an idle CPU is no fault, nor is an idle parameter server.
          AND NOT starts_with(device, 'ps:')
          AND (device NOT LIKE '%CPU:%'
               OR NOT EXISTS (FROM device_utilization WHERE {run} AND device NOT LIKE '%CPU:%'))
        GROUP BY device ORDER BY 2, 1 LIMIT 1""",
    ),
    (
        _straggler,
        """
        SELECT task, median(slowdown) AS slowdown, median(excess_ns) AS excess_ns,
            count(*) FILTER (rank = 1) AS slowest_in, count(*) AS steps
        FROM stragglers WHERE {run} AND job <> 'ps' GROUP BY task ORDER BY 2 DESC LIMIT 1""",
    ),
    (
        _near_limit,
        "SELECT * FROM peak_memory WHERE {run} AND limit_share IS NOT NULL ORDER BY limit_share DESC LIMIT 1",
    ),
    (
        _growth,
        """
        SELECT task, allocator, trend_bytes_per_step
        FROM memory_growth
        WHERE {run} AND trend_fit >= 0.8 AND trend_bytes_per_step > 0
        GROUP BY ALL
        HAVING count(*) >= 5
           AND trend_bytes_per_step * (max(step) - min(step)) > 0.01 * max(coalesce(in_use_bytes, left_bytes))
        ORDER BY trend_bytes_per_step DESC LIMIT 1""",
    ),
    (
        _input_stage,
        "SELECT * FROM tfdata_bottlenecks WHERE {run} AND rank = 1 ORDER BY step DESC, trace_id LIMIT 1",
    ),
    (
        _no_kernels,
        """
        SELECT device FROM ops WHERE {run} GROUP BY device
        HAVING bool_or(role = 'launch') AND NOT bool_or(role = 'compute') ORDER BY device LIMIT 1""",
    ),
    (
        _slow_step,
        "SELECT * FROM step_summary WHERE {run} AND wall_vs_median >= 1.5 ORDER BY wall_ns DESC LIMIT 1",
    ),
]


def findings(views: RunViews, comparison: dict[str, Any] | None) -> list[Finding]:
    found = _changes(comparison) if comparison else []
    for check, query in _CHECKS:
        if (row := views.first(query)) and (draft := check(row)):
            weight, title, sentence, *names = draft
            found.append(Finding(weight, title, sentence, tuple(names), views.sql(textwrap.dedent(query).strip())))
    return sorted(found, key=lambda finding: -finding.weight)


def _changes(comparison: dict[str, Any]) -> list[Finding]:
    base, candidate = comparison["base"]["run"], comparison["candidate"]["run"]
    sql = f"SELECT * FROM regressions({literal(base)}, {literal(candidate)})"
    found = []
    for op in comparison["regressions"][:5]:
        parts = [
            f"{verb} {show(op[f'candidate_{unit}'])} a step, against {show(op[f'base_{unit}'] or 0)}"
            for flag, verb, unit, show in (
                ("slower", "takes", "ns", duration),
                ("hungrier", "allocates", "bytes", size),
            )
            if op[flag]
        ]
        sentence = f"{{0}} {', and '.join(parts)} in {{1}}."
        found.append(
            Finding(
                2,
                "Regression",
                sentence,
                (op["op_name"], base),
                f"{sql} WHERE op_name = {literal(op['op_name'])}",
            )
        )
    weight = 2 if comparison["verdict"] == "uniform_slowdown" else 0.05
    return found or [Finding(weight, "Comparison", f"Against {{0}}: {comparison['message']}", (base,), sql)]
