"""Find the runs whose recording problems spoil the times that the gate compares."""

from collections.abc import Mapping

from exporter.analysis.gate.loop import Loop
from exporter.sql.query import fetch
from exporter.sql.snapshot import Snapshot

MINOR_PROBLEMS = (
    "no_steps",
    "unclaimed_ops",
    "unreadable_program",
    "invalid_text",
    "unknown_flops",
)  # which spoil no time
# The gate leaves unfinished steps out, and a step that has another's number still has its length.
_HARMLESS = (*MINOR_PROBLEMS, "unfinished_steps", "unsure_calls")
_SPOILED_STEPS = 0.25  # fewer than this share move neither the median nor the quartiles


def spoiling_problems(snapshot: Snapshot, loops: Mapping[str, Loop]) -> dict[str, list[str]]:
    """Return the kinds of problem by run or capture. A profile is spoiled as a whole, and other traces step by step."""
    sql = """SELECT member, problem, bool_or(step IS NULL) AS is_profile, count(DISTINCT trace_id) AS traces
        FROM (SELECT trace_id, problem FROM recording_problems)
        JOIN _members($names) USING (trace_id) JOIN traces USING (trace_id)
        GROUP BY ALL ORDER BY ALL"""
    found: dict[str, list[str]] = {}
    for row in fetch(snapshot, sql, names=list(loops)):
        is_widespread = row["is_profile"] or row["traces"] >= _SPOILED_STEPS * loops[row["member"]].steps
        if row["problem"] not in _HARMLESS and is_widespread:
            found.setdefault(row["member"], []).append(row["problem"])
    return found
