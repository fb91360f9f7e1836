"""Judge whether a run has regressed."""

from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import TypedDict, cast

from exporter.analysis.gate.bases import Bases, sort_out, without
from exporter.analysis.gate.blame import Improvement, Regression
from exporter.analysis.gate.causes import CauseChange
from exporter.analysis.gate.compiled import MemoryChange
from exporter.analysis.gate.devices import on_other_devices
from exporter.analysis.gate.doubts import spoiling_problems
from exporter.analysis.gate.loop import Loop, in_time_order, read_loops
from exporter.analysis.gate.model_changes import LayerChange, PhaseChange
from exporter.analysis.gate.noise import Thresholds, thresholds_for
from exporter.analysis.gate.verdict import UNJUDGED, Judgement, Verdict
from exporter.analysis.gate.weigh import weigh
from exporter.base import units
from exporter.base.errors import SteplakeError, UsageError
from exporter.families.definition import RecordingProblem
from exporter.lake.labels import Labels, checked
from exporter.lake.root import Chosen, Lake
from exporter.sql.query import Row, fetch
from exporter.sql.retry import on_fresh_snapshots
from exporter.sql.snapshot import RunOrCapture, Snapshot
from exporter.storage.filesystem import Location, Options


class StepTimes(TypedDict):
    """One side's step times. Over several runs, `steps` is the total and each time is the median over the runs."""

    run: str  # as it was given
    steps: int
    median_ns: int
    spread_ns: int
    mean_period_ns: int  # with stalls, and with the time between steps
    runs: list[str]
    program: str | None  # the program whose executions count as steps, if there are no markers


class Comparison(TypedDict):
    ok: bool
    verdict: Verdict
    message: str
    base: StepTimes
    candidate: StepTimes
    step_ratio: float | None
    drift: float
    thresholds: Thresholds
    phases: list[PhaseChange]
    layers: list[LayerChange]
    memory: list[MemoryChange]
    regressions: list[Regression]
    improvements: list[Improvement]
    causes: list[CauseChange]
    recording_problems: list[RecordingProblem]
    warnings: list[str]


@on_fresh_snapshots
def compare(
    lake: Location,
    base: str,
    candidate: str,
    *,
    base_labels: Labels | None = None,
    min_steps: int | None = None,
    min_change: float | None = None,
    min_step_share: float | None = None,
    min_step_change: float | None = None,
    min_bytes: int | None = None,
    sigmas: float | None = None,
    fail_on_uniform: bool = False,
    storage_options: Options | None = None,
) -> Comparison:
    """Say what got slower, hungrier or faster, and return what `steplake compare --json` prints.

    `base` may be a glob over several runs, which `base_labels` narrows, and either name may be RUN@CAPTURE.
    The keywords are the command's flags, and a threshold of None has its default. "ok" is false where the command
    exits 3 or 4.
    """
    thresholds = {
        "min_steps": min_steps,
        "min_change": min_change,
        "min_step_share": min_step_share,
        "min_step_change": min_step_change,
        "min_bytes": min_bytes,
        "sigmas": sigmas,
    }
    given = {name: number for name, number in thresholds.items() if number is not None}
    if not all(number >= (name == "min_steps") for name, number in given.items()):
        raise UsageError("min_steps must be at least 1, and the other thresholds at least 0")
    return judge(Lake(lake, storage_options), base, candidate, given, fail_on_uniform, checked(base_labels))[0]


def judge(
    lake: Lake,
    base: str,
    candidate: str,
    given: dict[str, float] | None = None,
    fail_on_uniform: bool = False,
    base_labels: dict[str, str] | None = None,
) -> tuple[Comparison, list[Row]]:
    """Return the comparison, and every op's change, largest first."""
    snapshot, base_names, name = _sides(lake, base, candidate, base_labels or {})
    snapshot.materialize(["_origins", "_steps"])
    loops = read_loops(snapshot, [*base_names, name])
    for wanted, names in ((base, base_names), (candidate, [name])):
        if not loops.keys() & names:
            raise SteplakeError(f"the run {wanted!r} holds no timings to compare")
    spoiled = spoiling_problems(snapshot, loops)
    usable = [loops[other] for other in base_names if other in loops]
    least_steps = thresholds_for(1, given)["min_steps"]
    others = on_other_devices(snapshot, usable, loops[name])
    unfit = {
        "for too few steps": [other for other in base_names if other not in loops or loops[other].steps < least_steps],
        "for a recording problem": [other for other in base_names if other in spoiled],
        "for another kind of device": others,
    }
    for names in unfit.values():
        usable = without(usable, names)
    bases = sort_out(usable)
    limits = thresholds_for(len(bases.normal), given)
    found = weigh(lake, snapshot, bases, loops[name], limits, others)
    _doubt(found, spoiled.get(name, []), [problem for loop in bases.normal for problem in spoiled.get(loop.name, ())])
    before, after = _step_times(base, bases.normal), _step_times(candidate, [loops[name]])
    problems = fetch(snapshot, "SELECT run, trace_id, problem, message FROM recording_problems")
    comparison = Comparison(
        ok=found.verdict not in ("regression", *UNJUDGED)
        and not (fail_on_uniform and found.verdict == "uniform_slowdown"),
        verdict=found.verdict,
        message=" ".join(found.sentences),
        base=before,
        candidate=after,
        step_ratio=after["median_ns"] / before["median_ns"] if before["median_ns"] and after["median_ns"] else None,
        drift=found.drift,
        thresholds=limits,
        phases=found.phases,
        layers=found.layers,
        memory=found.compiled.memory,
        regressions=found.regressions,
        improvements=found.improvements,
        causes=found.causes,
        recording_problems=[cast(RecordingProblem, row) for row in problems],
        warnings=[*_warnings(base_names, unfit, usable, bases, loops[name]), *snapshot.warnings()],
    )
    sql = "SELECT DISTINCT step_kind FROM _member_side_steps($names) ORDER BY ALL"
    if kinds := [row["step_kind"] for row in fetch(snapshot, sql, names=[*base_names, name])]:
        comparison["warnings"].append(f"only the main kind of step is compared, and not {units.listed(kinds)}")
    captures = {row.capture for row in loops[name].rows}
    if comparison["ok"] and len(captures) > 1 and base_names != [name]:  # older captures may hide a slow new one
        *_, newest = in_time_order(snapshot, [RunOrCapture(name, capture).name for capture in captures])
        alone, ops = judge(lake, base, newest, given, fail_on_uniform, base_labels)
        # Short captures are meant to be pooled, so too few steps is a failure only if the capture also looks slower.
        is_slower = (alone["step_ratio"] or 0) > 1 + limits["min_step_change"]
        if not alone["ok"] and (alone["verdict"] != "too_few_steps" or is_slower):
            alone["warnings"].append(f"the {len(captures):,} captures of {name} pass together, but not the newest")
            return alone, ops
    return comparison, found.ops


def _doubt(found: Judgement, of_candidate: list[str], of_bases: list[str]) -> None:
    """Set the verdict to doubtful_recording where recording problems could have changed it.

    Missing times in the candidate can hide a regression. Missing times in a base can cause a false one.
    """
    if found.verdict != "too_few_steps" and (of_bases or (of_candidate and found.verdict != "regression")):
        side, problems = ("base", of_bases) if of_bases else ("candidate", of_candidate)
        found.verdict, found.regressions, found.improvements = "doubtful_recording", [], []
        found.sentences = [f"The {side}'s times cannot be trusted: it has {units.listed(sorted(set(problems)))}."]


def with_stalls(comparison: Comparison) -> str:
    """Return a sentence on the mean periods if their ratio differs clearly from that of the median steps, or ""."""
    old, new = max(1, comparison["base"]["mean_period_ns"]), max(1, comparison["candidate"]["mean_period_ns"])
    if not comparison["step_ratio"] or 0.8 < new / old / comparison["step_ratio"] < 1.25:
        return ""
    means = f"{units.duration(new)} and {units.duration(old)}"
    return f"With stalls and the time between steps, the means are {means}: {units.times(new / old)}."


def _warnings(
    base_names: list[str], unfit: dict[str, list[str]], usable: list[Loop], bases: Bases, candidate: Loop
) -> Iterator[str]:
    left_out = {why: sorted(set(names) - {loop.name for loop in usable}) for why, names in unfit.items()} | {
        "for being far from the runs around them": [loop.name for loop in bases.outliers],
        "for coming before a lasting change": [loop.name for loop in bases.outdated],
    }
    yield from (f"left out of the base {why}: {units.listed(names, 3)}" for why, names in left_out.items() if names)
    if base_names == [candidate.name]:
        yield "the base and the candidate are the same run"
    elif (captures := len({row.capture for row in candidate.rows})) > 1:
        yield f"the candidate's {captures:,} captures are taken together; RUN@CAPTURE picks one"


def _sides(lake: Lake, base: str, candidate: str, base_labels: dict[str, str]) -> tuple[Snapshot, list[str], str]:
    """Return the snapshot, the bases' names in time order, and the candidate's name.

    Bases that overlap the candidate are excluded, unless the base and the candidate are the same name.
    """
    sides = with_labels(lake.choose(base), base_labels), lake.choose(candidate)
    snapshot = Snapshot(lake, [*sides[0], *sides[1]])
    bases, (chosen, *more) = ([member for one in side for member in snapshot.members_of(one)] for side in sides)
    if more:
        matches = units.listed([member.name for member in (chosen, *more)], 3)
        raise UsageError(f"the candidate must be one run, but {candidate!r} matches {matches}")
    if [member.name for member in bases] == [base] == [chosen.name]:
        return snapshot, [base], base
    if chosen.capture is not None and RunOrCapture(chosen.run) in bases:
        bases.remove(RunOrCapture(chosen.run))
        bases += (RunOrCapture(chosen.run, capture) for capture in snapshot.captures(chosen.run))
    names = [member.name for member in bases if chosen not in (member, RunOrCapture(member.run))]
    if not names:
        raise UsageError(f"{base!r} matches only the candidate, or a part of it")
    return snapshot, list(in_time_order(snapshot, names)) if len(names) > 1 else names, chosen.name


def with_labels(named: list[Chosen], labels: dict[str, str]) -> list[Chosen]:
    if chosen := [one for one in named if all(one.state.labels.get(key, "") == labels[key] for key in labels)]:
        return chosen
    raise SteplakeError(f"no such run has {units.pairs(labels)}" if named else "the lake holds no run")


def _step_times(name: str, loops: Sequence[Loop]) -> StepTimes:
    return StepTimes(
        run=name,
        steps=sum(loop.steps for loop in loops),
        median_ns=round(median(loop.walls.median_ns for loop in loops)),
        spread_ns=round(median(loop.walls.spread_ns for loop in loops)),
        mean_period_ns=round(median(fmean(loop.turns.values()) for loop in loops)),
        runs=[loop.name for loop in loops],
        program=next(filter(None, (loop.program for loop in loops)), None),
    )
