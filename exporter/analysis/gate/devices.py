"""Compare the kernel time that a GPU or TPU measured itself, which a busy host does not inflate.

It is a regression if the busiest device computes longer in a step, by `--sigmas` standard errors and by
`--min-step-change`, unless the step got faster. `--min-change` replaces `--min-step-change` if the growth is under
`--min-step-share` of the step, or if there are five base runs or more.

Collectives, copies and input do not count, since they may wait for a host. If `device_inventory` shows that a base run
in use differs from the candidate in model, compute capability or peak, the devices are judged like a host. Such runs
are used only if no other base run is left.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median, stdev
from typing import NamedTuple

from exporter.analysis.gate.loop import Loop
from exporter.analysis.gate.noise import MANY_RUNS, Thresholds, median_error
from exporter.analysis.gate.ops import Ops
from exporter.sql.query import fetch
from exporter.sql.snapshot import Snapshot


def on_other_devices(snapshot: Snapshot, bases: Sequence[Loop], candidate: Loop) -> list[str]:
    """Return the names of the bases that are known to have had another kind of accelerator than the candidate."""
    sql = """SELECT member, model, compute_capability, peak_flops_per_second
        FROM device_inventory JOIN (SELECT DISTINCT member, run FROM _members($names)) USING (run)
        WHERE _is_accelerator(device)"""
    values: dict[str, dict[str, set[object]]] = defaultdict(lambda: defaultdict(set))
    for row in fetch(snapshot, sql, names=[loop.name for loop in (*bases, candidate)]):
        member = row.pop("member")
        for trait, value in row.items():
            if value is not None:
                values[trait][member].add(value)
    known = [by_member for by_member in values.values() if candidate.name in by_member]
    return [b.name for b in bases if any(b.name in seen and seen[b.name] != seen[candidate.name] for seen in known)]


class Slowdown(NamedTuple):
    ratio: float = 1.0  # of the busiest accelerator's compute time per step; 1 for a slight change
    is_clear: bool = False  # it stands out from the noise


def lacks_devices(bases: Sequence[Ops], candidate: Ops) -> bool:
    """Return whether the candidate has kernels on fewer accelerators than every base, as in a truncated recording."""

    def count(ops: Ops) -> int:
        return len({op["unit"] for op in ops.values() if op["is_device_time"]})

    return count(candidate) < min(map(count, bases))


def kernel_slowdown(bases: Sequence[Ops], candidate: Ops, step_ns: float, limits: Thresholds) -> Slowdown:
    before, (after_ns, after_error) = [_busiest(ops) for ops in bases], _busiest(candidate)
    if not all(ns for ns, _ in before):
        return Slowdown()
    usual = median(ns for ns, _ in before)
    between = stdev(ns for ns, _ in before) * math.sqrt(1 + 1 / len(bases)) if len(bases) > 1 else 0
    noise = max(between, math.hypot(median(error for _, error in before), after_error))
    # Use `min_change` if many base runs already test the step, or if the device mostly idles, which varies its clock.
    is_notable = after_ns - usual > limits["min_step_share"] * step_ns and len(bases) < MANY_RUNS
    least = limits["min_step_change"] if is_notable else limits["min_change"]
    if after_ns - usual > max(least * usual, limits["sigmas"] * noise):
        return Slowdown(after_ns / usual, is_clear=True)
    return Slowdown(after_ns / usual) if after_ns - usual > limits["min_change"] * usual else Slowdown()


def _busiest(ops: Ops) -> tuple[float, float]:
    """Return the busiest device's time per step, and its standard error assuming that its ops are fully correlated."""
    kernels = [op for op in ops.values() if op["is_device_time"] and op["median_ns"] and op["steps"]]
    steps = max((op["steps"] for op in kernels), default=0)
    times, errors = Counter[str](), Counter[str]()
    for op in kernels:
        times[op["unit"]] += op["median_ns"] * op["steps"] / steps
        errors[op["unit"]] += median_error(op["spread_ns"], op["steps"]) * op["steps"] / steps
    return max(((times[unit], errors[unit]) for unit in times), default=(0, 0))
