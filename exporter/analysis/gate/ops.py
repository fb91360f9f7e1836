"""Each op's figures in a candidate, beside those of its base runs taken together."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import Literal, TypedDict

from exporter.sql.query import Row, fetch
from exporter.sql.snapshot import Snapshot

Ops = dict[int, Row]  # the rows of _matched_ops for one member, by op_key

_FIGURES = {
    "ns": "median_ns",
    "spread_ns": "spread_ns",
    "bytes": "median_bytes",
    "spread_bytes": "spread_bytes",
    "call_count": "call_count",
}


class OpChange(TypedDict):
    """A row of the view `regressions`. With several base runs, a base figure is the median over them."""

    device: str
    op_name: str
    op_type: str | None
    module: str | None
    status: Literal["added", "removed", "both"]
    base_ns: int | None
    candidate_ns: int | None
    change_ns: int | None
    base_spread_ns: int | None
    candidate_spread_ns: int | None
    base_bytes: int | None
    candidate_bytes: int | None
    change_bytes: int | None
    base_spread_bytes: int | None
    candidate_spread_bytes: int | None
    base_steps: int
    candidate_steps: int
    base_op_name: str | None
    framework_name: str | None
    source_line: str | None


def read_ops(snapshot: Snapshot, names: list[str]) -> defaultdict[str, Ops]:
    snapshot.bound_memory()
    found: defaultdict[str, Ops] = defaultdict(dict)
    for row in fetch(snapshot, "FROM _matched_ops($names)", names=names):
        found[row["member"]][row["op_key"]] = row
    return found


def side_by_side(bases: Sequence[Ops], candidate: Ops) -> list[Row]:
    """Return an OpChange for each op, the largest change first, with its `op_key` and its calls."""
    by_key: dict[int, list[Row]] = {}
    for ops in bases:
        for key, op in ops.items():
            by_key.setdefault(key, []).append(op)
    # Ignore a base op that the newest base lacks and no majority of the bases has: it was a temporary change.
    normal = {key: ops for key, ops in by_key.items() if key in bases[-1] or 2 * len(ops) > len(bases)}
    rows = [_row(normal.get(key, []), [candidate[key]] if key in candidate else []) for key in normal | candidate]
    if not (any(map(records_memory, bases)) and records_memory(candidate)):
        rows = [row | {"change_bytes": None} for row in rows]
    return sorted(rows, key=lambda op: (-abs(op["change_ns"] or 0), -abs(op["change_bytes"] or 0), op["op_name"]))


def records_memory(ops: Ops) -> bool:
    """Return whether memory was recorded. Only then does an op without bytes mean that it allocates nothing."""
    return all(op["records_memory"] for op in ops.values())


def _row(before: list[Row], after: list[Row]) -> Row:
    named = (after or before)[-1]
    row = {key: named[key] for key in ("op_key", "op_name", "op_type", "module", "framework_name", "source_line")}
    row["device"], row["base_op_name"] = named["unit"], before[-1]["op_name"] if before else None
    row["is_device_time"] = all(op["is_device_time"] for op in (*before, *after))
    row["status"] = "both" if before and after else "added" if after else "removed"
    for side, ops in (("base", before), ("candidate", after)):
        row[f"{side}_steps"] = sum(op["steps"] for op in ops)
        row[f"{side}_runs"] = len(ops)
        for name, column in _FIGURES.items():
            known = [op[column] for op in ops if op[column] is not None]
            row[f"{side}_{name}"] = round(median(known)) if known else None
    for unit in ("ns", "bytes"):
        old, new = row[f"base_{unit}"], row[f"candidate_{unit}"]
        row[f"change_{unit}"] = None if old is None and new is None else (new or 0) - (old or 0)
    return row


def public(op: Row) -> Row:
    return {key: op[key] for key in OpChange.__annotations__}
