"""Judge the time that an accelerator's own clock measured. A busy host does not stretch that."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median, stdev

from exporter.analysis.gate.noise import MANY_RUNS, Thresholds, median_error
from exporter.analysis.gate.ops import Ops
from exporter.sql.query import fetch
from exporter.sql.snapshot import Snapshot


def differ_in_kind(snapshot: Snapshot, names: list[str]) -> bool:
    """Return whether these runs or captures are known to have had different kinds of accelerator."""
    sql = """SELECT member, model, compute_capability, peak_flops_per_second
        FROM device_inventory JOIN (SELECT DISTINCT member, run FROM _members($names)) USING (run)
        WHERE _is_accelerator(device)"""
    values: dict[str, dict[str, set[object]]] = defaultdict(lambda: defaultdict(set))
    for row in fetch(snapshot, sql, names=names):
        member = row.pop("member")
        for trait, value in row.items():
            if value is not None:
                values[trait][member].add(value)
    return any(len(set(map(frozenset, by_member.values()))) > 1 for by_member in values.values())


def kernel_slowdown(bases: Sequence[Ops], candidate: Ops, step_ns: float, limits: Thresholds) -> float:
    """Return how many times as long the busiest accelerator computes in a step, or 1 if that is within the noise."""
    before, (after_ns, after_error) = [_busiest(ops) for ops in bases], _busiest(candidate)
    if not all(ns for ns, _ in before):
        return 1.0
    usual = median(ns for ns, _ in before)
    between = stdev(ns for ns, _ in before) * math.sqrt(1 + 1 / len(bases)) if len(bases) > 1 else 0
    noise = max(between, math.hypot(median(error for _, error in before), after_error))
    # Many base runs judge the whole step more finely, and a device that mostly idles varies its clock.
    is_notable = after_ns - usual > limits["min_step_share"] * step_ns and len(bases) < MANY_RUNS
    least = limits["min_step_change"] if is_notable else limits["min_change"]
    return after_ns / usual if after_ns - usual > max(least * usual, limits["sigmas"] * noise) else 1.0


def _busiest(ops: Ops) -> tuple[float, float]:
    """Return one device's time per step, and its standard error if all its ops vary together."""
    kernels = [op for op in ops.values() if op["is_device_time"] and op["median_ns"] and op["steps"]]
    steps = max((op["steps"] for op in kernels), default=0)
    times, errors = Counter[str](), Counter[str]()
    for op in kernels:
        times[op["unit"]] += op["median_ns"] * op["steps"] / steps
        errors[op["unit"]] += median_error(op["spread_ns"], op["steps"]) * op["steps"] / steps
    return max(((times[unit], errors[unit]) for unit in times), default=(0, 0))
