"""Tell the executions of XLA programs apart, on TPUs, GPUs and CPUs."""

import re
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.events import Events
from exporter.families.xspace.lookup import Span, all_of, by_time, has_any, mapped, only, rows_where
from exporter.families.xspace.vocabulary import Name
from exporter.tables.arrays import nulls

_GPU_MODULE = ":XLA GPU module"
_NO_RUN_ID = -1  # as TensorFlow gives it


@dataclass(frozen=True)
class Executions:
    ids: pa.Array  # of an op, one event that stands for its execution
    modules: pa.Array  # of a TPU's event, or a launch on a line of its own, the event of the program that it ran in
    calls: pa.Array  # of an XLA op on the CPU, the host's call
    lacks_call: pa.Array  # such an op that was dispatched before the profile began


def find_executions(events: Events) -> Executions:
    on_tpu = only(pc.invert(events.is_module), events.in_spans_of_plane(events.is_module))
    around_launch, by_launch_time = _gpu_modules(events)
    on_cpu, calls, lacks_call = _cpu_executions(events)
    ids = pc.coalesce(
        only(events.is_module, events.rows),
        only(events.is_core_op, on_tpu),
        pc.coalesce(around_launch, by_launch_time).take(events.launches),
        on_cpu,
    )
    return Executions(ids, pc.coalesce(on_tpu, by_launch_time), calls, lacks_call)


def _gpu_modules(events: Events) -> tuple[pa.Array, pa.Array]:
    """Return the program around each launch; and for ROCm, which lists launches apart, the one running then."""
    is_program = pc.and_(events.on_host, events.named(Name.GPU_PROGRAM))
    around = only(events.is_launch, events.nearest(is_program))
    is_apart = all_of(events.is_launch, around.is_null(), events.modules.is_valid())
    if not has_any(is_program) or not has_any(is_apart):
        return around, nulls(len(events), pa.int32())
    spans: dict[str, list[Span]] = defaultdict(list)
    programs = rows_where(
        all_of(is_program, events.has_place), *events.times, events.rows, events.names, events.text("module_name")
    )
    for start, end, row, name, module in sorted(programs, key=lambda program: program[:3]):
        known = spans[module or name.removesuffix(_GPU_MODULE)]
        if known and start < known[-1].end:  # the same execution, on another GPU or under its other name
            known[-1] = known[-1]._replace(end=max(end, known[-1].end))
        else:
            known.append(Span(start, end, row))
    launches = pa.table({"module": events.modules.indices, "start": events.times[0], "row": events.rows})
    rows, found = [], []
    for module, starts, some in _lists_by_module(launches.filter(is_apart)):
        rows.append(some)
        found.append(by_time(starts, spans[events.modules.dictionary[module].as_py()]))
    return around, events.by_row(pa.concat_arrays(rows), pa.concat_arrays(found))


def _lists_by_module(launches: pa.Table) -> list[tuple[int, pa.Array, pa.Array]]:
    grouped = launches.group_by("module", use_threads=False).aggregate([("start", "list"), ("row", "list")])
    columns = zip(grouped["module"].to_pylist(), grouped["start_list"], grouped["row_list"], strict=True)
    return [(module, starts.values, rows.values) for module, starts, rows in columns]


def _cpu_executions(events: Events) -> tuple[pa.Array, pa.Array, pa.Array]:
    """One execution is one run_id of one program, and its first listed op stands for it."""
    nothing = nulls(len(events), pa.int32())
    if not has_any(events.is_cpu_xla_op):
        return nothing, nothing, pa.repeat(False, len(events))
    run_ids = events.number("run_id")
    is_op = all_of(events.is_cpu_xla_op, events.has_place, pc.not_equal(run_ids, _NO_RUN_ID))
    keys = {"module": events.modules.indices, "program": events.number("program_id"), "run": run_ids}
    ops = pa.table({**keys, "start": events.times[0], "row": events.rows}).filter(is_op)
    runs = ops.group_by(list(keys), use_threads=False).aggregate([("start", "min"), ("row", "min"), ("row", "list")])
    members = runs["row_list"].combine_chunks()
    ids = events.by_row(members.flatten(), runs["row_min"].combine_chunks().take(members.value_parent_indices()))

    modules = events.modules.dictionary.take(runs["module"]).fill_null("").to_pylist()
    facts = zip(
        runs["start_min"].to_pylist(), runs["row_min"].to_pylist(), modules, runs["run"].to_pylist(), strict=True
    )
    calls, orphans = _calls_of(events, sorted(facts))
    return ids, mapped(ids, calls), pc.is_in(ids, pa.array(orphans, pa.int32()))


def _calls_of(events: Events, runs: list[tuple[int, int, str, int]]) -> tuple[dict[int, int], list[int]]:
    """Return the call of each execution, and the executions whose call the profile lacks."""
    has_run_id = all_of(
        events.named(Name.NAMED_EXECUTION), events.named(Name.EXECUTABLE), events.number("run_id").is_valid()
    )
    by_run_id = {
        (name.partition(" (")[2][:-1], run_id): row
        for row, name, run_id in rows_where(has_run_id, events.rows, events.names, events.number("run_id"))
    }
    with_run_ids = {module for module, _ in by_run_id}
    unnumbered: dict[str, list[tuple[int, int]]] = defaultdict(list)
    callers = events.names.take(events.nearest(events.named(Name.JAX_CALL)))
    is_call = all_of(events.named(Name.CPU_EXECUTION), callers.is_valid(), events.has_place)
    for start, row, caller in sorted(rows_where(is_call, events.times[0], events.rows, callers)):
        unnumbered[function_key(caller.removeprefix("PjitFunction"))].append((start, row))

    calls: dict[int, int] = {}
    orphans: list[int] = []
    waiting: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for start, row, module, run_id in runs:
        if (module, run_id) in by_run_id:
            calls[row] = by_run_id[module, run_id]
        elif function_key(module) in unnumbered:
            waiting[function_key(module)].append((start, row))
        elif module in with_run_ids:
            orphans.append(row)
    for function, executions in waiting.items():
        earlier = _queued_earlier([start for start, _ in executions], [start for start, _ in unnumbered[function]])
        orphans += (row for _, row in executions[:earlier])
        calls.update(
            (row, call) for (_, row), (_, call) in zip(executions[earlier:], unnumbered[function], strict=False)
        )
    return calls, orphans


def function_key(name: str) -> str:
    """The same for a function and its module, such as jit(<lambda>) and jit__lambda."""
    return re.sub(r"^(jit|pjit|pmap)+", "", re.sub(r"[\W_]", "", name))


def _queued_earlier(executions: list[int], calls: list[int]) -> int:
    """Count the executions that were queued before the profile began: the fewest that lets each follow its call."""
    return max(
        len(executions) - len(calls),
        *(bisect_left(executions, call) - n for n, call in enumerate(calls) if call <= executions[-1]),
        0,
    )
