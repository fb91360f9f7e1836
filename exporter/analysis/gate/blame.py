"""Find the ops that grew or shrank by more than the machine's speed and the noise explain.

A plain ratio causes false alarms. Between identical runs in `tests/data/gate`, the step changes by up to 9% and one
small op by 5 times, and a busy host made all of `cnn_rerun` 2.3 times slower.

So an op's expected time is its median time per step in the base, multiplied by the drift. The drift is the
time-weighted median slowdown per call of the ops of other types, and is at least 1. Time measured on an accelerator has
no drift. An op is blamed if its excess over the expected time passes the three tests in docs/compare.md.

The standard error has a within-run part, from the interquartile ranges, and a between-run part. With one base run, the
between-run part is assumed to be the smallest of:
- 0.7 of the typical op's relative interquartile range.
- 10%.
- Twice the spread of the other ops' slowdowns.

It is zero for an op that has slowed 1.5 times as much as the other ops. On a noisy machine an op must therefore grow by
about half, where a third would be enough without the between-run part. With more base runs, their observed variance is
pooled with the assumed one, which has the weight of four runs.

Memory is judged the same way if both sides recorded it, with no drift, and with `--min-bytes` (1 MiB) in place of the
share of the step. A renamed op looks like one removed and one added, so a new op is blamed only if the added ops cost
more than the removed ones. An op has improved if going back to the base would be a regression.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median, variance
from typing import cast

from exporter.analysis.gate.noise import Thresholds, median_error
from exporter.analysis.gate.ops import OpChange, Ops, public, records_memory
from exporter.sql.query import Row

_FEWEST_OTHERS = 0.05  # the share of the time that ops of other types need to give a drift estimate
# The assumed between-run variation: its ratio to the within-run range, its cap, and its weight in base runs.
_BETWEEN_PER_WITHIN, _MOST_BETWEEN, _WORTH_RUNS = 0.7, 0.1, 4
_BETWEEN_PER_DISAGREEMENT = 2  # it is also capped at this multiple of the spread of the other ops' slowdowns
_BEYOND_DOUBT = 1.5  # with one base run, it is zero for an op that slowed this many times more than the others


class Regression(OpChange):
    slower: bool
    hungrier: bool
    excess_ns: int | None


class Improvement(OpChange):
    faster: bool
    leaner: bool
    saved_ns: int | None


def _typical(weighted: list[tuple[float, float]], default: float, fraction: float = 0.5) -> float:
    """Return the median, or another quantile, of (value, weight) pairs."""
    left = sum(weight for _, weight in weighted) * fraction
    for value, weight in sorted(weighted):
        if (left := left - weight) <= 0:
            return value
    return default


def _slowdown(op: Row, old: str = "base", new: str = "candidate") -> float:
    """Return an op's time ratio, corrected for extra calls, which do not indicate a slower machine."""
    more_calls = max(1.0, (op[f"{new}_call_count"] or 1) / (op[f"{old}_call_count"] or 1))
    return float(op[f"{new}_ns"] / op[f"{old}_ns"] / more_calls)


def typical_slowdown(ops: list[Row], old: str = "base", new: str = "candidate", fraction: float = 0.5) -> float:
    """Return the time-weighted median, or another quantile, of the ops' slowdowns."""
    return _typical([(_slowdown(op, old, new), op[f"{old}_ns"]) for op in timed(ops)], 1.0, fraction)


def timed(ops: list[Row]) -> list[Row]:
    return [op for op in ops if op["base_ns"] and op["candidate_ns"]]


def _relative_time(base: Ops, op: Row) -> float:
    """Return an op's time in one base run divided by its median over all bases, or 0 if that run lacks it."""
    return float((base[op["op_key"]]["median_ns"] or 0) / op["base_ns"]) if op["op_key"] in base else 0.0


class _Witnesses:
    """Estimates of the machine's speed, from the reference ops that another op is compared with."""

    def __init__(self, ops: list[Row], bases: Sequence[Ops]) -> None:
        self.drifts = {
            "base": typical_slowdown(ops, "base", "candidate"),
            "candidate": typical_slowdown(ops, "candidate", "base"),
        }
        self.base_drifts = [
            _typical([(time, op["base_ns"]) for op in ops if (time := _relative_time(base, op))], 1.0) for base in bases
        ]
        squares = sum(math.log(_slowdown(op) / self.drifts["base"]) ** 2 * op["base_ns"] for op in ops)
        self.disagreement = math.sqrt(squares / sum(op["base_ns"] for op in ops)) if ops else math.inf


class Blame:
    def __init__(self, ops: list[Row], bases: Sequence[Ops], limits: Thresholds) -> None:
        self._ops, self._timed, self._bases, self._limits = ops, timed(ops), bases, limits
        self._total_ns = sum(op["base_ns"] for op in self._timed)
        within = max(
            _typical([((op[f"{side}_spread_ns"] or 0) / op[f"{side}_ns"], op[f"{side}_ns"]) for op in self._timed], 0)
            for side in ("base", "candidate")
        )
        self._type_ns: Counter[str | None] = Counter()
        for op in self._timed:
            self._type_ns[op["op_type"]] += op["base_ns"]
        self._witnesses: dict[tuple[str | None, int | None, bool], _Witnesses] = {}
        self._assumed_between = min(_MOST_BETWEEN, _BETWEEN_PER_WITHIN * within)

    def regressions(self, step_ns: float) -> list[Regression]:
        return [
            cast(Regression, public(op) | {"slower": bool(ns), "hungrier": bool(size), "excess_ns": ns})
            for op, ns, size in self._ranked("base", "candidate", step_ns)
        ]

    def improvements(self, step_ns: float) -> list[Improvement]:
        """Return the ops for which going back to the base would be a regression."""
        return [
            cast(Improvement, public(op) | {"faster": bool(ns), "leaner": bool(size), "saved_ns": ns})
            for op, ns, size in self._ranked("candidate", "base", step_ns)
        ]

    def _ranked(self, old: str, new: str, step_ns: float) -> list[tuple[Row, int | None, int | None]]:
        return sorted(self._grown(old, new, step_ns), key=lambda found: (-(found[1] or 0), -(found[2] or 0)))

    def _grown(self, old: str, new: str, step_ns: float) -> Iterator[tuple[Row, int | None, int | None]]:
        limits = self._limits

        def growth(op: Row, unit: str) -> int:
            return int((op[f"{new}_{unit}"] or 0) - (op[f"{old}_{unit}"] or 0))

        # A renamed op is removed and added, so an added one counts only if the sum has grown.
        net = {unit: sum(growth(op, unit) for op in self._ops if op["status"] != "both") for unit in ("ns", "bytes")}
        floor = limits["min_step_share"] * step_ns
        for op in self._ops:
            is_added = not op[f"{old}_runs"]
            sides = [new] if is_added else [old, new]
            if any(op[f"{side}_steps"] < limits["min_steps"] * max(1, op[f"{side}_runs"]) for side in sides):
                continue
            ns = size = None
            if growth(op, "ns") > floor:
                drift = 1.0 if op["is_device_time"] else max(1.0, self._others(op).drifts[old])
                if not is_added or net["ns"] > floor * drift:
                    ns = self._excess(op, old, new, "ns", drift, floor * drift, self._time_variance(op, old, new))
            is_larger = op["change_bytes"] is not None and growth(op, "bytes") > limits["min_bytes"]
            if is_larger and (not is_added or net["bytes"] > limits["min_bytes"]):
                size = self._excess(op, old, new, "bytes", 1.0, limits["min_bytes"], self._size_variance(op))
            if ns or size:
                yield op, ns, size

    def _others(self, op: Row, of_any_type: bool = False) -> _Witnesses:
        """Return an op's reference ops. Its own type is excluded if enough remain, since a type regresses together."""
        has_others = not of_any_type and self._type_ns[op["op_type"]] <= (1 - _FEWEST_OTHERS) * self._total_ns
        is_large = (op["base_ns"] or 0) > _FEWEST_OTHERS * self._total_ns  # a small op may be among its own references
        own_key = op["op_key"] if is_large and not has_others else None
        if (key := (op["op_type"], own_key, has_others)) not in self._witnesses:
            others = [
                other
                for other in self._timed
                if other["op_key"] != own_key and not (has_others and other["op_type"] == op["op_type"])
            ]
            self._witnesses[key] = _Witnesses(others, self._bases)
        return self._witnesses[key]

    def _time_variance(self, op: Row, old: str, new: str) -> float:
        """Return the relative variance of an op's time between runs, after removing each run's drift."""
        pace = self._others(op, of_any_type=True).drifts[old]
        if len(self._bases) == 1 and (op[f"{new}_ns"] or 0) > _BEYOND_DOUBT * pace * (op[f"{old}_ns"] or 0):
            return 0.0
        others = self._others(op)
        assumed = min(self._assumed_between, _BETWEEN_PER_DISAGREEMENT * others.disagreement)
        pairs = zip(self._bases, others.base_drifts, strict=True) if op["base_ns"] else ()
        seen = [time / drift for base, drift in pairs if (time := _relative_time(base, op))]
        observed = (len(seen) - 1) * variance(seen) if len(seen) > 1 else 0
        return (_WORTH_RUNS * assumed**2 + observed) / (_WORTH_RUNS + max(0, len(seen) - 1))

    def _size_variance(self, op: Row) -> float:
        sizes = [
            base[op["op_key"]]["median_bytes"] or 0
            for base in filter(records_memory, self._bases)
            if op["op_key"] in base
        ]
        return float(variance(sizes) / median(sizes) ** 2) if len(sizes) > 1 and median(sizes) else 0.0

    def _excess(self, op: Row, old: str, new: str, unit: str, drift: float, floor: float, between: float) -> int | None:
        """Return how far an op grew beyond the drift, if that passes every threshold."""
        expected = (op[f"{old}_{unit}"] or 0) * drift
        excess = (op[f"{new}_{unit}"] or 0) - expected
        noise = math.hypot(
            median_error(op[f"{old}_spread_{unit}"], op[f"{old}_steps"]) * drift,
            median_error(op[f"{new}_spread_{unit}"], op[f"{new}_steps"]),
            expected * math.sqrt(between * (1 + 1 / max(1, op["base_runs"]))),
        )
        least = max(floor, self._limits["min_change"] * expected, self._limits["sigmas"] * noise)
        return round(excess) if excess > least else None
