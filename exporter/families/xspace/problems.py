"""Reasons to distrust a profile, as rows of xplane_problems."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base.text import shorten
from exporter.base.units import counted, duration, percent
from exporter.families.xspace.events import Events, matches
from exporter.families.xspace.faulty_times import BAD_LENGTH, LATE_END, OTHER_CLOCK
from exporter.families.xspace.lookup import all_of, has_any, rows_where
from exporter.families.xspace.steps import Steps
from exporter.families.xspace.vocabulary import Name, Sort
from exporter.families.xspace.windows import Timed, Window

FILE_FAULT = "steplake: "  # begins the one warning that is not the profiler's own
_LEAST_UNCLAIMED_SHARE = 0.01  # a few small ops run between the steps of any loop
_FAULTS = {
    OTHER_CLOCK: "started over a day from the rest of the profile, so by another clock; that start is unknown",
    LATE_END: "ended long after the kernels that follow on the same stream, which cannot be; that length is unknown",
    BAD_LENGTH: "had a negative or absurd length, which is therefore unknown",
}


class Problem(NamedTuple):
    problem: str
    message: str
    plane_index: int | None = None
    start_ns: int | None = None
    lost_ns: int | None = None


def reported(errors: list[str], warnings: list[str]) -> Iterator[Problem]:
    yield from (Problem("profiler_error", f"the profiler reported an error: {text}") for text in errors)
    for text in warnings:
        if text.startswith(FILE_FAULT):
            yield Problem("cut_short", f"its end is missing, so its last steps may be wrong: {text[len(FILE_FAULT) :]}")
        else:
            yield Problem("profiler_warning", f"the profiler warned: {text}")


def missing_kernels(events: Events, errors: list[str]) -> Iterator[Problem]:
    """The profiler blames its GPU tracer only if it has found a GPU."""
    if has_any(pc.and_not(events.is_kernel, events.named(Sort.COPY))):
        return
    tracer_failed = any(re.search("cupti|roctracer|rocprofiler", text, re.IGNORECASE) for text in errors)
    has_ops = has_any(pc.and_not(pc.or_(events.is_op, events.is_launch), events.is_kernel))
    if has_ops and (tracer_failed or (not has_any(events.is_kernel) and _used_gpu(events))):
        yield Problem("no_kernels", "a GPU was in use, but no kernel was recorded, so kernel time is unknown")


def _used_gpu(events: Events) -> bool:
    return has_any(events.is_launch) or has_any(matches(events.text("allocator_name"), r"^GPU_\d+_"))


def eager_ops(is_unrecorded: pa.Array) -> Iterator[Problem]:
    if count := is_unrecorded.true_count:
        yield Problem(
            "eager_ops",
            f"{counted(count, 'op')} ran eagerly, and TensorFlow records only the calls of such ops, so their compute "
            "is missing. Put the step in a tf.function, or turn run_eagerly off",
        )


def lost_time(events: Events, timed: Timed) -> Iterator[Problem]:
    is_lost = all_of(events.named(Name.LOST), timed.starts.is_valid(), timed.ends.is_valid())
    found = rows_where(is_lost, events.planes, events.column("plane"), *timed)
    for plane, name, start, end in found:
        lost = duration(end - start)
        message = f"{lost} of {name} were lost when its buffer overflowed, and only look idle; record fewer steps"
        yield Problem("lost_time", message, plane, start, end - start)
    explained = {plane for plane, *_ in found}
    columns = ("plane_index", "plane", "int64_value", "uint64_value")
    for stat in events.table("xplane_plane_stats", *columns, named="^dropped_traces$"):
        if (count := stat["int64_value"] or stat["uint64_value"]) and stat["plane_index"] not in explained:
            message = f"{stat['plane']} dropped {counted(count, 'record')}, so it looks idler than it was"
            yield Problem("lost_time", message, stat["plane_index"])


def impossible_times(events: Events, steps: Steps, faults: pa.Array) -> Iterator[Problem]:
    matters = all_of(faults.is_valid(), pc.or_(events.is_op, steps.is_marker))
    for fault in pc.unique(faults.filter(matters)).to_pylist():
        has_it = all_of(matters, matches(faults, fault))
        first = pc.index(has_it, True).as_py()
        what = counted(events.count(has_it), "kernel" if fault == LATE_END else "event")
        yield Problem("impossible_time", f"{what}, such as {events.names[first].as_py()}, {_FAULTS[fault]}")


def unclaimed_ops(events: Events, steps: Steps, timed: Timed, is_work: pa.Array) -> Iterator[Problem]:
    if not steps.numbers:
        if has_any(is_work):
            yield Problem(
                "no_steps",
                "it marks no steps, so the view `programs` must stand in for them. To mark them, give step_num to "
                "jax.profiler.StepTraceAnnotation or tf.profiler.experimental.Trace",
            )
        return
    lengths = events.summed_ns(pc.subtract(timed.ends, timed.starts))
    is_outside = pc.and_(is_work, steps.of_events.is_null())
    share = (pc.sum(lengths.filter(is_outside)).as_py() or 0) / (pc.sum(lengths.filter(is_work)).as_py() or 1)
    if share >= _LEAST_UNCLAIMED_SHARE:
        yield Problem(
            "unclaimed_ops",
            f"no step claims {counted(events.count(is_outside), 'op')}, with {percent(share)} of all op time: "
            "that work was dispatched outside every step marker, or before the profile began",
        )


def unfinished_steps(windows: list[Window]) -> Iterator[Problem]:
    if count := sum(window.wall_ns is None for window in windows):
        yield Problem(
            "unfinished_steps",
            f"it stopped while the work of its last {counted(count, 'step')} was still queued, so their length is "
            "unknown; wait for the last result before stopping the profiler",
        )


def unreadable_programs(names: list[str]) -> Iterator[Problem]:
    for name in names:
        yield Problem(
            "unreadable_program", f"its copy of {name} is damaged, so those ops have no source lines or FLOPs"
        )


def invalid_text(events: Events, run: str) -> Iterator[Problem]:
    if found := set(events.texts_with("\ufffd")) - {run}:
        yield Problem(
            "invalid_text",
            f"some of its text is not UTF-8, such as {shorten(min(found))}. Each such byte is stored as U+FFFD, "
            "so names that differ only there count as one",
        )
