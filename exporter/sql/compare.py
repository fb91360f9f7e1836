"""Judge whether a run has regressed. The method and its reasons are in docs/compare.md."""

import math
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from exporter import units
from exporter.errors import SteplakeError
from exporter.sql.connection import Snapshot
from exporter.sql.query import fetch
from exporter.sql.script import literal

Row = dict[str, Any]

# The standard error of a median is about this times the interquartile range over the root of n.
_MEDIAN_ERROR = 0.93
# Over step_summary, where each host of a profile has a row for the same step.
STEP_COUNT = "count(DISTINCT (step, CASE WHEN host IS NULL THEN trace_id END)) FILTER (step IS NOT NULL)"


@dataclass(frozen=True)
class Thresholds:
    min_steps: int = 5
    min_change: float = 0.25
    min_step_share: float = 0.05
    min_step_change: float = 0.15
    min_bytes: int = 2**20
    sigmas: float = 3.5


def compare(snapshot: Snapshot, base: str, candidate: str, limits: Thresholds) -> dict[str, Any]:
    before, after = _steps(snapshot, base), _steps(snapshot, candidate)
    ops = fetch(snapshot, f"SELECT * FROM regressions({literal(base)}, {literal(candidate)})")
    timed = [op for op in ops if op["base_ns"] and op["candidate_ns"]]
    timed.sort(key=_ratio)
    result: Row = {
        "base": before,
        "candidate": after,
        "step_ratio": after["median_ns"] / before["median_ns"] if before["median_ns"] and after["median_ns"] else None,
        "drift": _drift(timed),
        "thresholds": asdict(limits),
        "regressions": [],
    }
    if min(before["steps"], after["steps"]) < limits.min_steps:
        verdict = "too_few_steps"
        message = (
            f"Too few steps to tell a change from noise: {before['steps']} and {after['steps']}, "
            f"where {limits.min_steps} of each are needed."
        )
        if not before["steps"] or not after["steps"]:
            message += " A profile needs step markers; see docs/recording.md."
    elif blamed := _blame(ops, timed, before["median_ns"] or 0, limits):
        result["regressions"] = blamed
        verdict, message = "regression", f"{units.counted(len(blamed), 'op')} regressed beyond the noise."
    else:
        verdict, message = _judge_step(result, limits)
    if 2 * sum(op["base_ns"] for op in timed) < sum(op["base_ns"] or 0 for op in ops):
        message += " Most of the base run's time is in ops that the candidate lacks; is it the same model?"
    return {"verdict": verdict, "message": message, **result}


def _steps(snapshot: Snapshot, run: str) -> Row:
    (row,) = fetch(
        snapshot,
        f"""SELECT {STEP_COUNT} AS steps, median(wall_ns)::BIGINT AS median_ns,
            (quantile_cont(wall_ns, 0.75) - quantile_cont(wall_ns, 0.25))::BIGINT AS spread_ns
        FROM step_summary WHERE run = {literal(run)}""",
    )
    if row["median_ns"] is None:
        raise SteplakeError(f"the run {run!r} holds no timings to compare")
    return {"run": run, **row}


def _ratio(op: Row) -> float:
    return float(op["candidate_ns"] / op["base_ns"])


def _drift(by_ratio: list[Row]) -> float:
    """Return the slowdown of the typical nanosecond: the median ratio, weighted by time."""
    left = sum(op["base_ns"] for op in by_ratio) / 2
    for op in by_ratio:
        if (left := left - op["base_ns"]) <= 0:
            return _ratio(op)
    return 1.0


def _error(spread: float | None, steps: int) -> float:
    return _MEDIAN_ERROR * (spread or 0) / math.sqrt(max(steps, 1))


def _excess(op: Row, unit: str, drift: float, floor: float, limits: Thresholds) -> int | None:
    """Return how far an op grew beyond the drift, if that passes every threshold."""
    expected = (op[f"base_{unit}"] or 0) * drift
    excess = (op[f"candidate_{unit}"] or 0) - expected
    noise = math.hypot(
        _error(op[f"base_spread_{unit}"], op["base_steps"]) * drift,
        _error(op[f"candidate_spread_{unit}"], op["candidate_steps"]),
    )
    return round(excess) if excess > max(floor, limits.min_change * expected, limits.sigmas * noise) else None


def _blame(ops: list[Row], timed: list[Row], step_ns: int, limits: Thresholds) -> list[Row]:
    total_ns = sum(op["base_ns"] for op in timed)

    @cache
    def other_types(op_type: str | None) -> list[Row]:
        return [op for op in timed if op["op_type"] != op_type]

    def drift_around(op: Row) -> float:
        # Ops of one type tend to regress together, so they do not vouch for each other if others can.
        others = other_types(op["op_type"])
        if sum(other["base_ns"] for other in others) < 0.05 * total_ns:
            others = [other for other in timed if other is not op]
        return max(1.0, _drift(others))

    # A renamed op is removed and added, so an added one counts only if the sum has grown.
    net = {unit: sum(op[f"change_{unit}"] or 0 for op in ops if op["status"] != "both") for unit in ("ns", "bytes")}
    blamed = []
    for op in ops:
        is_added = op["status"] == "added"
        if min(op["candidate_steps"], limits.min_steps if is_added else op["base_steps"]) < limits.min_steps:
            continue
        floor = limits.min_step_share * step_ns
        slower = hungrier = None
        if (op["change_ns"] or 0) > floor:
            drift = drift_around(op)
            if not is_added or net["ns"] > floor * drift:
                slower = _excess(op, "ns", drift, floor * drift, limits)
        if not is_added or net["bytes"] > limits.min_bytes:
            hungrier = _excess(op, "bytes", 1.0, limits.min_bytes, limits)
        if slower or hungrier:
            blamed.append(op | {"slower": bool(slower), "hungrier": bool(hungrier), "excess_ns": slower})
    return sorted(blamed, key=lambda op: (-(op["excess_ns"] or 0), -(op["change_bytes"] or 0)))


def _judge_step(result: Row, limits: Thresholds) -> tuple[str, str]:
    before, after, ratio = result["base"], result["candidate"], result["step_ratio"] or 1
    noise = math.hypot(*(_error(run["spread_ns"], run["steps"]) for run in (before, after)))
    if ratio <= 1 + limits.min_step_change or after["median_ns"] - before["median_ns"] <= limits.sigmas * noise:
        return "no_change", "Nothing got slower or hungrier by more than the noise."
    if result["drift"] > 1 + (ratio - 1) / 2:
        cause = "the slowdown is spread over the ops alike, as on a busier or slower machine"
    else:
        cause = "no op accounts for it; look at step_breakdown and idle_gaps"
    return "uniform_slowdown", f"The step takes {ratio:.2f} times as long, but {cause}. No op is blamed."
