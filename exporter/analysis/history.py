"""List runs in order of time, and name each lasting change in their step time."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from statistics import fmean, median
from typing import TypedDict

from exporter.analysis.compare import with_labels
from exporter.analysis.gate import noise
from exporter.analysis.gate.bases import Bases, without
from exporter.analysis.gate.blame import Improvement, Regression
from exporter.analysis.gate.causes import CauseChange
from exporter.analysis.gate.change_points import LASTING, levels
from exporter.analysis.gate.compiled import MemoryChange, compiled_changes, read_compiled
from exporter.analysis.gate.devices import on_other_devices
from exporter.analysis.gate.doubts import spoiling_problems
from exporter.analysis.gate.loop import Loop, clear_ratio, in_time_order, read_loops, typical
from exporter.analysis.gate.model_changes import LayerChange, PhaseChange
from exporter.analysis.gate.noise import thresholds_for
from exporter.analysis.gate.weigh import weigh
from exporter.base import units
from exporter.lake.labels import Labels, checked
from exporter.lake.root import Chosen, Lake
from exporter.sql.retry import on_fresh_snapshots
from exporter.sql.snapshot import RunOrCapture, Snapshot
from exporter.storage.filesystem import Location, Options

_RUNS_BEFORE, _RUNS_AFTER = 10, 5  # how many runs next to a change are compared to find its cause


class HistoryRun(TypedDict):
    run: str  # RUN@CAPTURE if the history lists captures
    started_at: str | None
    labels: dict[str, str]
    steps: int
    median_step_ns: int | None
    mean_step_ns: int | None
    program: str | None  # the program whose executions count as steps, if there are no markers


class LabelChange(TypedDict):
    before: str | None
    after: str | None


class Change(TypedDict):
    run: str  # the first run after the change
    previous_run: str
    before_ns: int
    after_ns: int
    with_stalls: bool  # the median did not change, so both times include recurring stalls and gaps between steps
    labels: dict[str, LabelChange]
    phases: list[PhaseChange]
    layers: list[LayerChange]
    ops: list[Regression] | list[Improvement]
    causes: list[CauseChange]
    shares_few_ops: bool  # if so, the runs before and after are probably of different models


class CompiledChange(TypedDict):
    """A change in a step's FLOPs or a program's memory, from one run to the next."""

    run: str
    previous_run: str
    message: str
    memory: list[MemoryChange]


class RecentSlowdown(TypedDict):
    """The newest runs, if they are slower but too few to be a lasting change."""

    runs: list[str]
    ratio: float  # the smallest slowdown among those runs


class History(TypedDict):
    runs: list[HistoryRun]
    changes: list[Change]
    recent_slowdown: RecentSlowdown | None
    compiled_changes: list[CompiledChange]
    warnings: list[str]


@on_fresh_snapshots
def history(
    lake: Location,
    *,
    run: str | Sequence[str] | None = None,
    labels: Labels | None = None,
    storage_options: Options | None = None,
) -> History:
    """Return runs in order of time, and each lasting change, with the labels that differ and what is to blame.

    `run` is a glob or several, and `labels` keeps the runs that have all those labels. A single run with several
    captures is listed by capture.
    """
    opened = Lake(lake, storage_options)
    names = [run] if isinstance(run, str) else run
    named = [*{one.name: one for name in names or () if name for one in opened.choose(name)}.values()]
    named = named or [Chosen(state) for state in opened.with_data()]
    return history_of(opened, with_labels(named, checked(labels)))


def history_of(lake: Lake, chosen: list[Chosen]) -> History:
    snapshot = Snapshot(lake, chosen)
    snapshot.materialize(["_origins", "_steps"])  # otherwise each query reopens a file of each run
    members = snapshot.members
    if len(members) == 1 and members[0].capture is None and len(captures := snapshot.captures(members[0].run)) > 1:
        members = [RunOrCapture(members[0].run, capture) for capture in captures]
    run_of = {member.name: member.run for member in members}
    started = in_time_order(snapshot, list(run_of))
    loops = {name: loop for name, loop in read_loops(snapshot, list(run_of), len(run_of) // 2).items() if loop.steps}
    runs = [_run(name, ns, snapshot.labels[run_of[name]], loops.get(name)) for name, ns in started.items()]
    timed, spoiled = [name for name in started if name in loops], spoiling_problems(snapshot, loops)
    series = without([loops[name] for name in timed], spoiled)
    labels_of = {one["run"]: one["labels"] for one in runs}
    found, warnings = lasting_changes(series), snapshot.warnings()
    if len(series) < len(timed):
        warnings.append(f"left out for a recording problem: {units.listed([n for n in timed if n in spoiled], 3)}")
    elif spoiled:
        warnings.append("every run has a recording problem, so its times may be wrong; see recording_problems")
    changes = [_change(lake, labels_of, series, *change, warnings) for change in found]
    if recent := _recent_slowdown(series[found[-1][1][0] if found else 0 :]):
        first, ratio = recent["runs"][0], units.times(recent["ratio"])
        warnings.append(f"from {first} on a step takes {ratio}, too recently to call it lasting")
    if undated := [loop.name for loop in series if started[loop.name] is None]:
        warnings.append(f"put last, by name, since nothing says when they were recorded: {units.listed(undated)}")
    if len(series) < 2 * LASTING:
        warnings.append(f"a change shows only among {2 * LASTING} or more runs with steps, not {len(series)}")
    compiled = [*_compiled_changes(snapshot, timed)]
    return History(runs=runs, changes=changes, recent_slowdown=recent, compiled_changes=compiled, warnings=warnings)


def _compiled_changes(snapshot: Snapshot, names: list[str]) -> Iterator[CompiledChange]:
    compiled = read_compiled(snapshot, names)
    for previous, name in pairwise(name for name in names if name in compiled):
        found = compiled_changes([compiled[previous]], compiled[name], noise.DEFAULTS)
        if sentences := [*found.faults, *found.gains]:
            yield CompiledChange(run=name, previous_run=previous, message=" ".join(sentences), memory=found.memory)


def change_sentence(change: Change, run: str) -> str:
    """Return a sentence that describes a change. `run` is the text to show for the first run after it."""
    before, after = change["before_ns"], change["after_ns"]
    what = "a step, with stalls and the time between steps," if change["with_stalls"] else "a step"
    ratio = units.times(max(1, after) / max(1, before))
    return f"From {run} on, {what} takes {units.duration(after)} instead of {units.duration(before)}: {ratio}."


def label_sentences(change: Change) -> Iterator[str]:
    for key, values in change["labels"].items():
        old, new = values["before"] or "(none)", values["after"] or "(none)"
        yield f"Since {change['previous_run']}, {key} went from {old} to {new}."


def _run(name: str, started_ns: int | None, labels: dict[str, str], loop: Loop | None) -> HistoryRun:
    return HistoryRun(
        run=name,
        started_at=None if started_ns is None else units.iso_moment(started_ns),
        labels=labels,
        steps=loop.steps if loop else 0,
        median_step_ns=round(loop.walls.median_ns) if loop else None,
        mean_step_ns=round(fmean(row.wall_ns for row in loop.rows)) if loop else None,
        program=loop.program if loop else None,
    )


def _time(loop: Loop, with_stalls: bool) -> float:
    return loop.with_stalls_ns if with_stalls else loop.walls.median_ns


def lasting_changes(series: list[Loop]) -> list[tuple[list[int], list[int], bool]]:
    """Return the runs before and after each change, and whether it shows only with stalls."""

    def changes(with_stalls: bool, least: float) -> Iterator[tuple[list[int], list[int], bool]]:
        for before, after in pairwise(levels([_time(loop, with_stalls) for loop in series], least)):
            yield before, after, with_stalls

    of_medians = list(changes(False, noise.MIN_CHANGE_OVER_MANY_RUNS))
    of_stalls = [
        change
        for change in changes(True, noise.DEFAULTS["min_change"])
        if all(abs(change[1][0] - after[0]) >= LASTING for _, after, _ in of_medians)
    ]
    return sorted(of_medians + of_stalls, key=lambda change: change[1][0])


def _recent_slowdown(level: list[Loop]) -> RecentSlowdown | None:
    for count in reversed(range(1, LASTING)):
        bases, newest = level[:-count][-_RUNS_BEFORE:], level[-count:]
        if len(bases) >= noise.MANY_RUNS:
            ratio = min(clear_ratio(bases, loop, attrgetter("periods"), thresholds_for(len(bases))) for loop in newest)
            if ratio > 1:
                return RecentSlowdown(runs=[loop.name for loop in newest], ratio=ratio)
    return None


def _change(
    lake: Lake,
    labels_of: dict[str, dict[str, str]],
    series: list[Loop],
    before: list[int],
    after: list[int],
    with_stalls: bool,
    warnings: list[str],
) -> Change:
    before_ns, after_ns = (round(median(_time(series[i], with_stalls) for i in side)) for side in (before, after))
    bases, candidate = [series[i] for i in before[-_RUNS_BEFORE:]], typical([series[i] for i in after[:_RUNS_AFTER]])
    # The series has already confirmed the change, so runs with few steps are accepted.
    fewest_steps = min(noise.DEFAULTS["min_steps"], *(loop.steps for loop in (*bases, candidate)))
    limits = thresholds_for(noise.MANY_RUNS, {"min_steps": fewest_steps, "min_change": noise.MIN_CHANGE_OVER_MANY_RUNS})
    snapshot = Snapshot(lake, [loop.name for loop in (*bases, candidate)])
    others = on_other_devices(snapshot, bases, candidate)
    found = weigh(lake, snapshot, Bases(without(bases, others)), candidate, limits, others)
    previous, first = series[before[-1]].name, series[after[0]].name
    if previous in others:
        warnings.append(f"{previous} and {candidate.name} had different kinds of device")
    if found.shares_few_ops:
        warnings.append(f"{previous} and {first} share few ops; choose the runs of one model with --run or --label")
    old, new = labels_of[previous], labels_of[first]
    return Change(
        run=first,
        previous_run=previous,
        before_ns=before_ns,
        after_ns=after_ns,
        with_stalls=with_stalls,
        labels={
            key: LabelChange(before=old.get(key), after=new.get(key))
            for key in sorted(old | new)
            if old.get(key) != new.get(key)
        },
        phases=found.phases,
        layers=found.layers,
        ops=found.regressions if after_ns > before_ns else found.improvements,
        causes=found.causes,
        shares_few_ops=found.shares_few_ops,
    )
