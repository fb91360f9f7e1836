"""Reasons to distrust a profile, as rows of trace_problems."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from exporter.base.loops import Ints
from exporter.base.text import shorten
from exporter.base.units import counted, duration, listed, percent
from exporter.families.xspace.events import Events
from exporter.families.xspace.faulty_times import BAD_LENGTH, LATE_END, OTHER_CLOCK
from exporter.families.xspace.steps import Steps
from exporter.families.xspace.vocabulary import Name
from exporter.tables.columns import UNKNOWN, distinct, having, lacking
from exporter.timings.work import Step

FILE_FAULT = "steplake: "  # prefix of the warning that steplake, not the profiler, adds to a truncated profile
_LEAST_UNCLAIMED_SHARE = 0.01  # a few small ops run between the steps of any loop
_FAULTS = {
    OTHER_CLOCK: "started over a day from the rest of the profile, so by another clock; that start is unknown",
    LATE_END: "ended long after the kernels that follow on the same stream, which cannot be; that length is unknown",
    BAD_LENGTH: "had a negative or absurd length, which is therefore unknown",
}


class Problem(NamedTuple):
    problem: str
    message: str
    device: str | None = None
    start_ns: int | None = None
    lost_ns: int | None = None


def reported(errors: list[str], warnings: list[str]) -> Iterator[Problem]:
    yield from (Problem("profiler_error", f"the profiler reported an error: {text}") for text in errors)
    for text in warnings:
        if text.startswith(FILE_FAULT):
            yield Problem("cut_short", f"its end is missing, so its last steps may be wrong: {text[len(FILE_FAULT) :]}")
        else:
            yield Problem("profiler_warning", f"the profiler warned: {text}")


def missing_kernels(events: Events) -> Iterator[Problem]:
    """Report a GPU in use with no kernels. A GPU tracer error counts as use: it is logged only if a GPU was found."""
    kinds = events.kinds
    if kinds.is_kernel & ~kinds.named(Name.COPY):
        return
    tracer_failed = any(re.search("cupti|roctracer|rocprofiler", text, re.IGNORECASE) for text in events.outline.errors)
    allocators = (kind.stats["allocator_name"] for kind in kinds.among(kinds.has("allocator_name")))
    used_gpu = kinds.is_launch or any(re.match(r"GPU_\d+_", name) for name in allocators)
    if (kinds.is_op | kinds.is_launch) & ~kinds.is_kernel and (tracer_failed or (used_gpu and not kinds.is_kernel)):
        yield Problem("no_kernels", "a GPU was in use, but no kernel was recorded, so kernel time is unknown")


def missing_ops(events: Events) -> Iterator[Problem]:
    kinds = events.kinds
    if not (kinds.on_device or kinds.is_cpu_xla_op) and (count := len(events.rows(kinds.named(Name.CPU_EXECUTION)))):
        yield Problem(
            "missing_ops",
            f"JAX dispatched {counted(count, 'program')}, and no op of theirs was recorded, so their compute is "
            "missing; wait for the last result before stopping the profiler, and leave host_tracer_level at 2 or more",
        )


def eager_ops(unrecorded: Ints) -> Iterator[Problem]:
    if count := len(unrecorded):
        yield Problem(
            "eager_ops",
            f"{counted(count, 'op')} ran eagerly, and TensorFlow records only the calls of such ops, so their compute "
            "is missing. Put the step in a tf.function, or turn run_eagerly off",
        )


def lost_time(events: Events) -> Iterator[Problem]:
    explained = set()
    for row in events.rows(events.kinds.named(Name.LOST)):
        line, start, length = events.kind(row).line, events.exact_starts[row], events.exact_lengths[row]
        if UNKNOWN not in (start, length):
            lost = f"{duration(length)} of {line.plane} were lost"
            message = f"{lost} when its buffer overflowed, and only look idle; record fewer steps"
            yield Problem("lost_time", message, line.device, start, length)
            explained.add(line.plane_index)
    for plane_index, name, count in events.outline.plane_stats:
        if name == "dropped_traces" and count and plane_index not in explained:
            plane, device = events.outline.planes[plane_index]
            yield Problem(
                "lost_time", f"{plane} dropped {counted(count, 'record')}, so it looks idler than it was", device
            )


def impossible_times(events: Events, steps: Steps, faults: Ints) -> Iterator[Problem]:
    ops = having(events.rows(events.kinds.is_op), faults)
    rows = having(events.all, events.flagged(ops, markers)) if len(markers := having(steps.markers, faults)) else ops
    for fault in sorted(distinct(faults, rows)):
        its_rows = [row for row in rows if faults[row] == fault]
        what = counted(len(its_rows), "kernel" if fault == LATE_END else "event")
        yield Problem("impossible_time", f"{what}, such as {events.kind(its_rows[0]).name}, {_FAULTS[fault]}")


def unclaimed_ops(events: Events, steps: Steps, work: Ints, faults: Ints) -> Iterator[Problem]:
    if not steps.names:
        if len(work):
            yield Problem(
                "no_steps",
                "it marks no steps, so the view `programs` must stand in for them. To mark them, give step_num to "
                "jax.profiler.StepTraceAnnotation or tf.profiler.experimental.Trace",
            )
        return
    if not len(outside := lacking(work := lacking(work, events.enclosing_ops), steps.of_events)):
        return
    outside_ns, all_ns = (sum(events.time_by_kind(lacking(rows, faults), events.itself)) for rows in (outside, work))
    if (share := outside_ns / (all_ns or 1)) >= _LEAST_UNCLAIMED_SHARE:
        yield Problem(
            "unclaimed_ops",
            f"no step claims {counted(len(outside), 'op')}, with {percent(share)} of all op time: "
            "that work was dispatched outside every step marker, or before the profile began",
        )


def unfinished_steps(steps: list[Step]) -> Iterator[Problem]:
    if count := sum(step.window.wall_ns is None for step in steps if step.window):
        yield Problem(
            "unfinished_steps",
            f"it stopped while the work of its last {counted(count, 'step')} was still queued, so their length is "
            "unknown; wait for the last result before stopping the profiler",
        )


def unread_devices(events: Events) -> Iterator[Problem]:
    lines = sorted({kind.line for kind in events.kinds.among(events.kinds.is_unread)})
    for (plane, device), some in groupby(lines, lambda line: (line.plane, line.device)):
        names = listed([repr(shorten(name)) for name in dict.fromkeys(line.name for line in some)], 3)
        message = (
            f"none of the events of {plane}, on {names}, is a kernel or op that steplake knows, so its time is unknown"
        )
        yield Problem("unread_device", message, device)


def unsure_calls(is_in_doubt: bool) -> Iterator[Problem]:
    if is_in_doubt:
        yield Problem(
            "unsure_calls",
            "JAX's work may have been queued both when it began and when it stopped, so executions may be given to "
            "a later step than their own; wait for the last result before starting and before stopping the profiler",
        )


def unreadable_programs(names: list[str]) -> Iterator[Problem]:
    for name in names:
        yield Problem(
            "unreadable_program", f"its copy of {name} is damaged, so those ops have no source lines or FLOPs"
        )


def invalid_text(texts: Iterable[str], run: str) -> Iterator[Problem]:
    if found := set(texts) - {run}:
        yield Problem(
            "invalid_text",
            f"some of its text is not UTF-8, such as {shorten(min(found))}. Each such byte is stored as U+FFFD, "
            "so names that differ only there count as one",
        )
