"""Combine the tests of ops, steps and causes into one verdict. Messages hold no user text.

These are regressions even when no op is blamed:
- A slower step, given five base runs or more, which should come from the same kind of machine as the candidate. It is a
  `uniform_slowdown` instead if a base run that was excluded as an outlier was as slow, and all ops slowed alike.
- Recurring stalls. A step has stalled if its time until the next step is over twice the usual time. The usual time is
  the median of the steps within twice the lower quartile. Each capture's worst stall is ignored, since any capture may
  have one. The other stalls must cost twice as much as in nine of ten base runs, plus `--min-change` of the usual step,
  and must make the run slower.
- A slower step with a named cause: input, compiling, collectives, copies or one Python function. That cause must have
  doubled beyond the drift, and grown by `--min-step-change` of the step.
- A step that has doubled beyond the drift.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from statistics import median
from typing import Literal

from exporter.analysis.gate.bases import Bases
from exporter.analysis.gate.blame import Blame, Improvement, Regression, timed, typical_slowdown
from exporter.analysis.gate.causes import CauseChange
from exporter.analysis.gate.compiled import CompiledChanges
from exporter.analysis.gate.devices import Slowdown, kernel_slowdown, lacks_devices
from exporter.analysis.gate.loop import Loop, clear_ratio, stalls_more, typical
from exporter.analysis.gate.model_changes import LayerChange, PhaseChange
from exporter.analysis.gate.noise import MANY_RUNS, Thresholds
from exporter.analysis.gate.ops import Ops, side_by_side
from exporter.base import units
from exporter.sql.query import Row

Verdict = Literal["regression", "uniform_slowdown", "too_few_steps", "doubtful_recording", "no_change"]
UNJUDGED = ("too_few_steps", "doubtful_recording")

_BEYOND_A_BUSY_HOST = 2  # a step that slows by more than this multiple of the ops' drift is a regression
_WORDS = {
    "compute": "computing",
    "collective": "collectives",
    "copy": "copies",
    "input": "waiting for input",
    "compile": "compiling",
    "host": "the host",
    "unknown": "time that the profiler lost",
}


@dataclass
class Judgement:
    verdict: Verdict
    sentences: list[str]
    ops: list[Row]
    drift: float
    regressions: list[Regression] = field(default_factory=list)
    improvements: list[Improvement] = field(default_factory=list)
    causes: list[CauseChange] = field(default_factory=list)
    compiled: CompiledChanges = field(default_factory=CompiledChanges)
    phases: list[PhaseChange] = field(default_factory=list)
    layers: list[LayerChange] = field(default_factory=list)

    @property
    def shares_few_ops(self) -> bool:
        return not self.compiled.is_same_model and all(
            2 * sum(op[side] for op in timed(self.ops)) < sum(op[side] or 0 for op in self.ops)
            for side in ("base_ns", "candidate_ns")
        )


def decide(
    sorted_bases: Bases,
    candidate: Loop,
    ops_of: dict[str, Ops],
    limits: Thresholds,
    find_causes: Callable[[Loop], list[CauseChange]],
    compiled: CompiledChanges | None = None,
) -> Judgement:
    """Return the verdict. `find_causes` compares with one base, and is slow, so it runs only if the steps changed."""
    bases = sorted_bases.normal
    base_ops = [ops_of[base.name] for base in bases]
    ops = side_by_side(base_ops, ops_of[candidate.name])
    found = Judgement("no_change", [], ops, typical_slowdown(ops), compiled=compiled or CompiledChanges())
    if min(loop.steps for loop in (*bases, candidate)) < limits["min_steps"]:
        found.verdict, found.sentences = "too_few_steps", _too_few(max(base.steps for base in bases), candidate, limits)
    else:
        _Weighing(found, sorted_bases, candidate, limits).weigh(base_ops, ops_of[candidate.name], find_causes)
    if found.compiled.faults:  # these count even with too few steps
        found.verdict = "regression"
    found.sentences = [*found.compiled.faults, *found.sentences, *found.compiled.gains]
    if found.shares_few_ops:
        found.sentences.append("Most of either run's time is in ops that the other lacks; is it the same model?")
    return found


def _too_few(base_steps: int, candidate: Loop, limits: Thresholds) -> list[str]:
    sentences = [
        f"Too few steps to tell a change from noise: {base_steps} and {candidate.steps}, "
        f"where each run needs {limits['min_steps']}."
    ]
    if not base_steps or not candidate.steps:
        sentences.append("A profile needs step markers, such as jax.profiler.StepTraceAnnotation with step_num.")
    return sentences


class _Weighing:
    def __init__(self, found: Judgement, sorted_bases: Bases, candidate: Loop, limits: Thresholds) -> None:
        bases, self.outliers = sorted_bases.normal, sorted_bases.outliers
        self.found, self.bases, self.candidate, self.limits = found, bases, candidate, limits
        self.step_ratio = clear_ratio(bases, candidate, attrgetter("walls"), limits)
        self.loop_ratio = clear_ratio(bases, candidate, attrgetter("periods"), limits)
        self.growth = max(self.step_ratio, self.loop_ratio)
        self.stalls_more = stalls_more([candidate], bases, limits)
        self.stalls_less = stalls_more(bases, [candidate], limits)

    def weigh(self, base_ops: list[Ops], candidate_ops: Ops, find_causes: Callable[[Loop], list[CauseChange]]) -> None:
        found, limits = self.found, self.limits
        has_changed = self.step_ratio != 1 or self.loop_ratio != 1
        if has_changed and len(self.bases) >= MANY_RUNS:  # the step has changed, so blame ops more readily
            limits = Thresholds(**limits)
            limits["min_change"] = min(limits["min_change"], limits["min_step_change"])
        blame, base_ns = Blame(found.ops, base_ops, limits), median(base.walls.median_ns for base in self.bases)
        found.regressions, found.improvements = blame.regressions(base_ns), blame.improvements(base_ns)
        if has_changed or self.stalls_more or self.stalls_less:
            found.causes = find_causes(typical(self.bases))
        kernels = kernel_slowdown(base_ops, candidate_ops, base_ns, self.limits) if self.step_ratio >= 1 else Slowdown()
        if faults := self._faults(kernels):
            found.verdict, found.sentences = "regression", faults
        elif lacks_devices(base_ops, candidate_ops):
            found.verdict, found.improvements = "doubtful_recording", []
            found.sentences = ["The candidate has kernels on fewer devices than the base; is its recording whole?"]
            return
        elif kernels.ratio > 1:
            found.verdict = "too_few_steps"
            found.sentences = [
                f"The device's kernels take {kernels.ratio:.2f} times as long, but vary too much to be sure.",
                "Record more steps, or mark them.",
            ]
        elif self.growth > 1:
            found.verdict, found.sentences = "uniform_slowdown", [f"{self._slowdown()}. No op is blamed."]
        gains = self._gains()
        if not (found.sentences or found.compiled.faults):
            gains.append("Nothing got slower or hungrier by more than the noise.")
        found.sentences += gains
        is_slower = self.candidate.walls.median_ns > base_ns * (1 + limits["min_change"])
        if found.verdict == "no_change" and is_slower and not found.compiled.faults:
            found.sentences.append("But the noise is large: record more steps or runs, or use a quieter machine.")
        if not self.stalls_more and len(self.candidate.stalls) == 1 and not any(base.stalls for base in self.bases):
            lost = units.duration(sum(self.candidate.stalls.values()))
            found.sentences.append(f"One step stalled for {lost}; a stall counts only if it recurs.")

    def _faults(self, kernels: Slowdown) -> list[str]:
        found, candidate, faults = self.found, self.candidate, []
        if found.regressions:
            faults.append(f"{units.counted(len(found.regressions), 'op')} regressed beyond the noise.")
        if kernels.is_clear:
            faults.append(f"The device's kernels take {kernels.ratio:.2f} times as long, which no busy host explains.")
        waits = [_WORDS[cause["cause"]] for cause in found.causes if self._is_to_blame(cause)]
        if self.stalls_more:
            lost = units.duration(sum(candidate.stalls.values()))
            where = f", mostly to {units.listed(waits)}" if waits else ""
            faults.append(f"{len(candidate.stalls):,} of {candidate.steps:,} steps stalled, and lost {lost}{where}.")
        elif self.growth > 1 and waits and not candidate.program:
            faults.append(f"Each step loses more time to {units.listed(waits)}.")
        was_seen = any(1.1 * run.periods.median_ns > candidate.periods.median_ns for run in self.outliers)
        if not faults and self.growth > 1 and len(self.bases) >= MANY_RUNS and not (was_seen and self._is_even()):
            faults.append(f"{self._slowdown()}. That is beyond the spread of the {len(self.bases):,} base runs.")
        elif not faults and self.growth > _BEYOND_A_BUSY_HOST * max(1.0, found.drift):
            faults.append(f"{self._slowdown()}.")
        return faults

    def _is_to_blame(self, cause: CauseChange) -> bool:
        """Return whether a specific wait or function grew by more than a busy machine explains."""
        is_named = cause["cause"] not in ("compute", "host", "unknown") or (
            cause["cause"] == "host" and (self.stalls_more or ".py:" in (cause["detail"] or ""))
        )
        expected_ns = cause["base_ns"] * max(1.0, self.found.drift)
        least_ns = max(self.limits["min_step_change"] * self.candidate.usual_ns, expected_ns)
        return is_named and cause["candidate_ns"] - expected_ns > least_ns

    def _is_even(self) -> bool:
        """Return whether three quarters of the ops, weighted by time, slowed by over a third as much as the step."""
        return typical_slowdown(self.found.ops, fraction=0.25) > 1 + (self.growth - 1) / 3

    def _slowdown(self) -> str:
        if self.step_ratio <= 1 or self.loop_ratio > self.step_ratio * (1 + self.limits["min_change"]):
            return f"The loop takes {self.loop_ratio:.2f} times as long, but the time is lost between steps"
        if self._is_even():
            why = "the slowdown is spread over the ops alike, as on a busier or slower machine"
        else:
            why = "no one op stands out from the noise"
        return f"The step takes {self.step_ratio:.2f} times as long, but {why}"

    def _gains(self) -> list[str]:
        gains = []
        what, ratio = ("step", self.step_ratio) if self.step_ratio < 1 else ("loop", self.loop_ratio)
        if ratio < 1 and self.growth <= 1 and not self.stalls_more:
            gains.append(f"The {what} is {1 / ratio:.2f} times as fast.")
        if self.stalls_less:
            gains.append("It loses less time to stalls.")
        if self.found.improvements:
            gains.append(f"{units.counted(len(self.found.improvements), 'op')} improved.")
        return gains
