"""The steps of one run or capture, and tests of whether a candidate's steps are slower than the bases'."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median, stdev
from typing import NamedTuple

from exporter.analysis.gate import noise
from exporter.analysis.gate.noise import DEFAULTS, Thresholds
from exporter.base.units import in_natural_order
from exporter.sql.query import fetch
from exporter.sql.snapshot import Snapshot

_STALL = 2  # a step has stalled if it takes more than this multiple of the usual time
# False alarm rates of the step test with many bases. The op tests use the rest of 1%, and need more with fewer runs.
_FALSE_ALARMS, _FALSE_ALARMS_UNDER_TEN = 0.007, 0.005

StepKey = tuple[int | None, int, str]  # the same for each host's row


class Step(NamedTuple):
    trace_id: int
    step: int | None
    occurrence: int
    repeat: str
    wall_ns: int
    period_ns: int | None = None
    program: str | None = None
    capture: str | None = None

    @property
    def key(self) -> StepKey:
        return self.step, self.occurrence, self.repeat


class Lengths(NamedTuple):
    median_ns: float
    spread_ns: float
    steps: int

    @property
    def error_ns(self) -> float:
        return noise.median_error(self.spread_ns, self.steps)


@dataclass(frozen=True)
class Loop:
    name: str
    rows: Sequence[Step]

    @property
    def program(self) -> str | None:
        """The program whose executions stand in for steps, if there are no markers."""
        return self.rows[0].program

    @cached_property
    def steps(self) -> int:
        return sum(step is not None for step, *_ in self.turns)

    @cached_property
    def turns(self) -> dict[StepKey, int]:
        """Each step's time including the gap until the next step, on the slowest host."""
        found: dict[StepKey, int] = defaultdict(int)
        for row in self.rows:
            found[row.key] = max(found[row.key], row.wall_ns, row.period_ns or 0)
        return found

    @cached_property
    def walls(self) -> Lengths:
        lengths = [row.wall_ns for row in self.rows]
        return Lengths(median(lengths), noise.spread(lengths), self.steps)

    @cached_property
    def periods(self) -> Lengths:
        """The times from one step's start to the next, or the step durations if there are no periods."""
        lengths = [row.period_ns for row in self.rows if row.period_ns is not None]
        return Lengths(median(lengths), noise.spread(lengths), self.steps - 1) if lengths else self.walls

    @cached_property
    def usual_ns(self) -> float:
        """The median of `turns` without the stalled steps. Up to three quarters of the steps may have stalled."""
        lengths = sorted(self.turns.values())
        return median(length for length in lengths if length <= _STALL * lengths[len(lengths) // 4])

    @cached_property
    def stalls(self) -> dict[StepKey, float]:
        """The time that each stalled step lost."""
        return {key: ns - self.usual_ns for key, ns in self.turns.items() if ns > _STALL * self.usual_ns}

    @cached_property
    def slowest(self) -> set[StepKey]:
        """The slowest step of each capture, or of the run. Any capture may have one stall or a warm-up."""
        in_order = sorted(self.rows, key=lambda row: self.turns[row.key])
        return set({row.capture: row.key for row in in_order}.values())

    @cached_property
    def stall_ns(self) -> float:
        """The mean time per step that recurring stalls add."""
        return sum(lost for key, lost in self.stalls.items() if key not in self.slowest) / len(self.turns)

    @property
    def with_stalls_ns(self) -> float:
        return self.usual_ns + self.stall_ns


def read_loops(snapshot: Snapshot, names: list[str], spare: int = 0) -> dict[str, Loop]:
    """Return the loops of the named runs and captures that hold timings.

    If more than `spare` loops have no step markers, program executions replace the steps. They do so in every loop that
    has executions, since a step may hold several and the two cannot be compared.
    """

    def read(macro: str) -> dict[str, Loop]:
        rows = defaultdict(list)
        for row in fetch(snapshot, f"FROM {macro}($names)", names=names):
            rows[row.pop("member")].append(Step(**row))
        return {name: Loop(name, [r for r in found if r.step is not None] or found) for name, found in rows.items()}

    loops = read("_loop_steps")
    unmarked = {name for name, loop in loops.items() if not loop.steps}
    stand_ins = read("_program_steps") if len(unmarked) > spare else {}
    return loops | stand_ins if unmarked & stand_ins.keys() else loops


def in_time_order(snapshot: Snapshot, names: list[str]) -> dict[str, int | None]:
    """Return when each run or capture began, in time order. Those with no start time come last, by name."""
    sql = "SELECT member, min(began_ns) AS ns FROM _members($names) JOIN _origins USING (trace_id) GROUP BY member"
    began = {row["member"]: row["ns"] for row in fetch(snapshot, sql, names=names) if row["ns"] is not None}
    ordered = sorted(names, key=lambda name: (began.get(name, math.inf), in_natural_order(name)))
    return {name: began.get(name) for name in ordered}


def typical(loops: Sequence[Loop]) -> Loop:
    return sorted(loops, key=lambda loop: loop.with_stalls_ns)[(len(loops) - 1) // 2]


def clear_ratio(
    bases: Sequence[Loop], candidate: Loop, lengths_of: Callable[[Loop], Lengths], limits: Thresholds
) -> float:
    """Return the candidate's median over the bases', or 1 if the difference is within the noise."""
    before, after = [lengths_of(loop) for loop in bases], lengths_of(candidate)
    if not all(lengths.median_ns for lengths in (*before, after)):
        return 1.0
    usual, logs = median(b.median_ns for b in before), [math.log(b.median_ns) for b in before]
    ratio, runs = after.median_ns / usual, len(bases)
    between = stdev(logs) * math.sqrt(1 + 1 / runs) if runs > 1 else 0
    if runs >= noise.MANY_RUNS:
        chance = _FALSE_ALARMS if runs >= 10 else _FALSE_ALARMS_UNDER_TEN
        limit = noise.t_limit(chance, runs - 1) * limits["sigmas"] / DEFAULTS["sigmas"]
        # Add the candidate's own error if its steps are few or uneven. The bases' spread already includes theirs.
        unsure = (after.error_ns / after.median_ns) ** 2 - 4 * fmean((b.error_ns / b.median_ns) ** 2 for b in before)
        is_clear = abs(math.log(after.median_ns) - fmean(logs)) > limit * math.sqrt(between**2 + max(0, unsure))
    else:
        within = math.hypot(median(b.error_ns for b in before), after.error_ns)
        is_clear = abs(after.median_ns - usual) > limits["sigmas"] * max(within, between * usual)
    return ratio if is_clear and max(ratio, 1 / ratio) > 1 + limits["min_step_change"] else 1.0


def stalls_more(one: Sequence[Loop], other: Sequence[Loop], limits: Thresholds) -> bool:
    """Return whether the typical loop of `one` loses clearly more to stalls than nine in ten of `other`."""

    def shares(loops: Sequence[Loop]) -> list[float]:
        return sorted(loop.stall_ns / (loop.usual_ns or 1) for loop in loops)

    # When some steps get faster, the others look like stalls and old stalls are a larger share, so check times too.
    more_ns = median(loop.stall_ns for loop in one) > 2 * median(loop.stall_ns for loop in other)
    is_slower = typical(one).with_stalls_ns > typical(other).with_stalls_ns
    return (
        is_slower and more_ns and median(shares(one)) > 2 * shares(other)[len(other) * 9 // 10] + limits["min_change"]
    )
