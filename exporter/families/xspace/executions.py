"""Identify each execution of an XLA program, on TPUs, GPUs and CPUs.

With one CPU device, JAX's calls are paired with executions in order, from a moment when the device's queue was empty.
The queue counts as empty if a call came after all earlier work had ended, the first execution began right after its
call, or the host woke as the last execution ended. A profile can meet these tests by chance, so users should wait for
the last result before starting and stopping the profiler.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, LongsOut, compiled
from exporter.families.xspace.events import Events, Span
from exporter.families.xspace.lookup import by_time, fill, put
from exporter.families.xspace.vocabulary import Name
from exporter.tables.columns import MOST, Numbering, filled, having, ints_of, lacking, longs_of, number_of

_GPU_MODULE = ":XLA GPU module"
_NO_RUN_ID = -1  # TensorFlow's value for no run id


@dataclass
class Pairing:
    """The executions on one CPU device, which can be paired with their calls only by order."""

    pairs: list[tuple[int, int]] = field(default_factory=list)  # an execution's first op, and its call
    has_earlier: bool = False  # executions without a call
    has_later: bool = False  # calls without an execution


@dataclass(frozen=True)
class Executions:
    ids: IntsOut  # per op: the event that represents its execution
    modules: Ints  # per TPU event, or launch on a separate line: the event of the program that it ran in
    calls: Ints  # per first XLA op of a CPU execution: the host's call
    lacking_call: Ints  # the rows of XLA CPU ops that were dispatched before the profile began
    by_order: Pairing


def find_executions(events: Events) -> Executions:
    kinds = events.kinds
    ids = events.flagged(events.rows(kinds.is_module), room=events.all)
    modules = events.in_spans_of_plane(kinds.is_module, room=events.rows(kinds.is_launch))
    put(modules, events.rows(kinds.is_module), 0)
    fill(ids, events.rows(kinds.is_core_op), modules, events.itself)
    if is_program := kinds.on_host & kinds.named(Name.GPU_PROGRAM):
        around = events.nearest(events.rows(is_program))
        _place_launches(
            events, is_program, lacking(events.rows(kinds.is_launch & kinds.has("hlo_module")), around), modules
        )
        for of_launches in (around, modules):
            fill(ids, events.rows(kinds.on_device & kinds.has("correlation_id")), of_launches, events.launches)
    calls, orphans = _calls_of(events, _cpu_executions(events, ids), by_order := Pairing())
    ops = events.rows(kinds.is_cpu_xla_op)
    of_calls, is_orphan = events.column(ops), events.flagged(ints_of(sorted(orphans)), room=ops)
    for row, call in calls.items():
        of_calls[row] = call
    fill(is_orphan, ops, is_orphan, ids)
    return Executions(ids, modules, of_calls, having(ops, is_orphan), by_order)


def _place_launches(events: Events, is_program: int, launches: Ints, modules: IntsOut) -> None:
    """Assign each launch to the running execution of its module, since ROCm lists launches on separate lines."""
    spans: dict[str, list[Span]] = defaultdict(list)
    for span in sorted(map(events.span, events.rows(is_program & events.kinds.has_place) if len(launches) else ())):
        kind = events.kind(span.row)
        known = spans[kind.stats.get("module_name") or (kind.name or "").removesuffix(_GPU_MODULE)]
        if known and span.start < known[-1].end:  # the same execution, on another GPU or under its other name
            known[-1] = known[-1]._replace(end=max(span.end, known[-1].end))
        else:
            known.append(span)
    is_apart, places = events.flagged(launches), events.column(launches)
    of_modules = defaultdict[str, list[int]](list)
    for number in events.kinds.numbers(events.kinds.is_launch & events.kinds.has("hlo_module")):
        of_modules[events.kinds.all[number].stats["hlo_module"]].append(number)
    for module, known in spans.items():
        rows = having(events.rows(events.kinds.mask_of(of_modules[module])), is_apart)
        starts, lengths = longs_of([0, *(s.start for s in known)]), longs_of([0, *(s.end - s.start for s in known)])
        by_time(rows, events.starts, ints_of(range(1, len(starts))), starts, lengths, places)
        fill(modules, rows, ints_of([0, *(span.row for span in known)]), places)


def _cpu_executions(events: Events, ids: IntsOut) -> list[tuple[int, int, str, int]]:
    """Return the start, first listed op, module and run_id of each CPU execution (one run_id of one program)."""
    kinds, programs = events.kinds, dict[object, int]()
    if not len(rows := events.rows(kinds.is_cpu_xla_op & kinds.has_place & kinds.has("run_id"))):
        return []
    keys = ((kind.stats.get("hlo_module"), kind.stats.get("program_id")) for kind in kinds.all)
    of_kinds, runs = ints_of(programs.setdefault(key, len(programs)) for key in keys), Numbering(len(rows))
    firsts, starts = scratch.ints(len(rows) + 1), filled(len(rows) + 1, MOST)
    run_ids = events.numbers("run_id")
    _group_runs(rows, events.of_kinds, of_kinds, run_ids, events.starts, runs.slots, runs.pairs, firsts, starts, ids)
    found = zip(starts[1 : len(runs) + 1], firsts[1:], strict=False)
    return sorted((start, row, events.kind(row).stats.get("hlo_module", ""), run_ids[row]) for start, row in found)


@compiled
def _group_runs(
    rows: Ints,
    kinds: Ints,
    programs: Ints,
    run_ids: Longs,
    starts: Longs,
    slots: IntsOut,
    pairs: LongsOut,
    firsts: IntsOut,
    earliest: LongsOut,
    ids: IntsOut,
) -> None:
    for at in range(len(rows)):
        row = rows[at]
        if run_ids[row] != _NO_RUN_ID:
            run = number_of(programs[kinds[row]], run_ids[row], slots, pairs)
            firsts[run], earliest[run] = firsts[run] or row, min(earliest[run], starts[row])
            ids[row] = firsts[run]


def _calls_of(
    events: Events, runs: list[tuple[int, int, str, int]], by_order: Pairing
) -> tuple[dict[int, int], list[int]]:
    """Return the call of each execution, and the executions whose call the profile lacks."""
    if not runs:
        return {}, []
    kinds, run_ids = events.kinds, events.numbers("run_id")
    by_run_id = {
        ((events.kind(row).name or "").partition(" (")[2][:-1], run_ids[row]): row
        for row in events.rows(kinds.named(Name.NAMED_EXECUTION) & kinds.named(Name.EXECUTABLE) & kinds.has("run_id"))
    }
    with_run_ids = {module for module, _ in by_run_id}
    unnumbered: dict[str, list[tuple[int, int]]] = defaultdict(list)
    callers = events.nearest(events.rows(kinds.named(Name.JAX_CALL)))
    for start, _, row in sorted(map(events.span, having(events.rows(kinds.named(Name.CPU_EXECUTION)), callers))):
        unnumbered[function_key((events.kind(callers[row]).name or "").removeprefix("PjitFunction"))].append(
            (start, row)
        )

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
        pairs = [(row, call) for (_, row), (_, call) in zip(executions[earlier:], unnumbered[function], strict=False)]
        by_order.pairs += pairs
        by_order.has_earlier |= earlier > 0
        by_order.has_later |= len(pairs) < len(unnumbered[function])
    return calls | dict(by_order.pairs), orphans


@lru_cache(maxsize=4096)
def function_key(name: str) -> str:
    """Return a key that is equal for a function and its module, such as jit(<lambda>) and jit__lambda."""
    return re.sub(r"^(jit|pjit|pmap)+", "", re.sub(r"[\W_]", "", name))


def _queued_earlier(executions: list[int], calls: list[int]) -> int:
    """Count the executions that were queued before the profile began: the fewest that lets each follow its call."""
    return max(
        len(executions) - len(calls),
        *(bisect_left(executions, call) - n for n, call in enumerate(calls) if call <= executions[-1]),
        0,
    )
