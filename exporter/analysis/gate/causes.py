"""Which causes of time differ between two loops."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from exporter.analysis.gate.loop import Loop
from exporter.analysis.gate.noise import Thresholds
from exporter.sql.query import Row, fetch
from exporter.sql.snapshot import Snapshot


class CauseChange(TypedDict):
    """Times are means per step. They include the time after each step, and exclude each capture's slowest step."""

    cause: str
    detail: str | None  # the stage, program or function within it that changed most
    base_ns: int
    candidate_ns: int
    change_ns: int


def add_to_the_ops(causes: Sequence[Mapping[str, Any]]) -> bool:
    """Return whether a notable part of the change has a cause other than compute."""
    largest_ns = max((abs(cause["change_ns"]) for cause in causes), default=0)
    return any(cause["cause"] != "compute" and 5 * abs(cause["change_ns"]) > largest_ns for cause in causes)


def cause_changes(snapshot: Snapshot, base: Loop, candidate: Loop, limits: Thresholds) -> list[CauseChange]:
    """Return the causes that changed by a notable share of the base step, the largest growth first."""
    rows = fetch(snapshot, "SELECT trace_id, step, occurrence, is_between, cause, detail, duration_ns FROM _causes")
    before, after = _per_step(base, rows), _per_step(candidate, rows)
    changes = []
    for cause in sorted(before.keys() | after.keys()):
        base_ns, candidate_ns = round(sum(before[cause].values())), round(sum(after[cause].values()))
        if abs(candidate_ns - base_ns) > limits["min_step_share"] * base.periods.median_ns:
            more, less = (after[cause], before[cause]) if candidate_ns > base_ns else (before[cause], after[cause])
            detail = max(more, key=lambda name: (more[name] - less.get(name, 0), name or ""))
            changes.append(
                CauseChange(
                    cause=cause,
                    detail=detail,
                    base_ns=base_ns,
                    candidate_ns=candidate_ns,
                    change_ns=candidate_ns - base_ns,
                )
            )
    return sorted(changes, key=lambda change: -change["change_ns"])


def _per_step(loop: Loop, rows: list[Row]) -> defaultdict[str, dict[str | None, float]]:
    """Return the mean time per step, by cause and then by each step's costliest detail."""
    kept = [step for step in loop.rows if loop.program or step.key not in loop.slowest] or loop.rows
    has_period = {(step.trace_id, step.step, step.occurrence): step.period_ns is not None for step in kept}
    traces = {step.trace_id for step in kept}
    totals: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
    for row in rows:
        key = row["trace_id"], row["step"], row["occurrence"]
        if loop.program:  # without markers the whole profile is one step, including the gaps between executions
            counts = row["trace_id"] in traces and (row["step"] is not None or not row["is_between"])
        else:
            counts = key in has_period and (has_period[key] or not row["is_between"])
        if counts:
            totals[row["cause"]][row["detail"]] += row["duration_ns"]
    return defaultdict(
        dict, {cause: {name: ns / len(kept) for name, ns in named.items()} for cause, named in totals.items()}
    )
