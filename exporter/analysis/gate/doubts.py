"""Find the runs whose recording problems make their times unreliable for comparison."""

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
)  # these affect no times
# Comparisons exclude unfinished steps, and a step with the wrong number still has the right duration.
_HARMLESS = (*MINOR_PROBLEMS, "unfinished_steps", "unsure_calls")
_SPOILED_STEPS = 0.25  # a smaller share of affected steps moves neither the median nor the quartiles


def spoiling_problems(snapshot: Snapshot, loops: Mapping[str, Loop]) -> dict[str, list[str]]:
    """Return the problems that affect times, by run or capture.

    A problem in a profile always counts. In other traces it counts only if it affects enough of the steps.
    """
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
