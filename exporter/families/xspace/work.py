"""Build a profile's `Work` from its events.

An op that encloses other ops is a `call`, and the gaps between those ops are its self time.
"""

from typing import NamedTuple

from exporter.base import scratch
from exporter.base.loops import Bytes, Ints, IntsOut, Longs, LongsOut, compiled
from exporter.families.xspace.events import Events
from exporter.families.xspace.host_time import HostSpans
from exporter.families.xspace.lookup import fill, first_with_key, put
from exporter.families.xspace.problems import Problem
from exporter.families.xspace.vocabulary import Name
from exporter.tables.columns import UNKNOWN, Numbering, having, in_order, ints_of, joined, numbered, take
from exporter.timings.ops import LOST, NO_OP, SPAN, Op
from exporter.timings.roles import CONTROL
from exporter.timings.work import Ops, Step, Trace, Work

# Flags that may differ between events of one kind. The higher bits number the GPU that an event launched work on.
_FOR_INPUT, _AWAITS, _ENCLOSES, _OWN_TIME, _LAST_OWN_TIME, _GPU = 1, 2, 4, 8, 16, 32


class Related(NamedTuple):
    """Columns of what follows from the relations between events."""

    steps: Ints
    executions: Ints
    for_input: Ints
    awaited: Longs


def find_work(
    events: Events,
    described: dict[int, Op],
    related: Related,
    steps: list[Step],
    spans: HostSpans,
    problems: list[Problem],
) -> Work:
    """Return the profile's `Work`. Its rows are the ops in event order, then self time, host spans and lost time."""
    kinds, lost = events.kinds, [problem for problem in problems if problem.lost_ns]
    ops, inner = events.rows(kinds.mask_of(described)), having(events.rows(kinds.lasts), events.enclosing_ops)
    variants = events.column(events.rows(kinds.any if len(inner) or kinds.is_kernel or kinds.on_host else 0))
    gpus, by_name = _launch_targets(events, described, variants)
    _note_variants(ops, inner, events.enclosing_ops, events.exact_lengths, related.for_input, related.awaited, variants)

    room = len(ops) + 2 * len(inner) + len(spans.rows) + len(lost)
    rows, of_ops, starts, lengths = scratch.ints(room), scratch.ints(room), scratch.longs(room), scratch.longs(room)
    times = events.exact_starts, events.exact_lengths
    _copy_rows(ops, variants, *times, rows, of_ops, starts, lengths)
    stretches = rows[len(ops) :], of_ops[len(ops) :], starts[len(ops) :], lengths[len(ops) :]
    on_stream, compiles = kinds.flags(kinds.is_kernel), kinds.flags(kinds.named(Name.XLA_COMPILER))
    count = len(ops)
    if len(inner):
        of_enclosing = (
            events.enclosing_ops,
            variants,
            related.awaited,
            scratch.longs(events.size, is_sparse=len(inner) < 512),
        )
        count += _own_time(
            in_order(inner, times[0]), ops, events.of_kinds, on_stream, compiles, *times, *of_enclosing, *stretches
        )

    numbered(numbering := Numbering(), take(events.of_kinds, rows[:count]), of_ops[:count], of_ops[:count])
    lacks_kernels = any(problem.problem == "no_kernels" for problem in problems)
    is_host, is_launch, is_xla = map(kinds.flags, (kinds.on_host, kinds.is_launch, kinds.names_xla_op))
    found = [NO_OP]
    for number, variant in numbering:
        op, gpu = described[number], gpus[variant // _GPU]
        if variant & _FOR_INPUT and op.role != "collective" and not (on_stream[number] and op.role == "copy"):
            op = op._replace(role="input", holds_core=False)
        if is_host[number] and op.role != "input":
            # Without kernels, nothing tells which of TensorFlow's ops ran on the GPU, or on which.
            is_unplaced = is_launch[number] or (lacks_kernels and not is_xla[number])
            gpu = gpu or by_name.get(op.op_name) or (op.device.rpartition("/")[0] + "/GPU:0" if is_unplaced else None)
            op = op._replace(device=gpu, role="launch") if gpu else op
        found.append(_with_shape(op, variant))

    at = slice(count, end := count + len(spans.rows))
    _copy_rows(spans.rows, variants, *times, rows[at], of_ops[at], starts[at], lengths[at])
    of_ops[at] = take(ints_of(range(len(found) - 1, len(found) + len(spans.labels))), spans.of_labels)
    found += (Op(line.device, name, cause, SPAN) for line, cause, name in spans.labels)
    for row, problem in enumerate(lost, end):
        of_ops[row], starts[row], lengths[row] = len(found), problem.start_ns or 0, problem.lost_ns or 0
        found.append(Op(problem.device or "", None, None, LOST))
    end += len(lost)
    lost_events = any(
        p.problem == "profiler_warning" or (p.problem == "lost_time" and p.lost_ns is None) for p in problems
    )
    source_rows = scratch.ints(count)
    _event_ids(rows, source_rows)
    return Work(
        events.outline.run,
        [Trace(events.outline.trace_id, slice(0, end), lost_events)],
        Ops(found),
        steps,
        count,
        of_ops[:end],
        take(related.steps, rows[:end]),
        starts[:end],
        lengths[:end],
        source_rows,
        {"execution_id": (take(related.executions, rows[:count]), 0)},
    )


def _launch_targets(
    events: Events, described: dict[int, Op], variants: IntsOut
) -> tuple[list[str | None], dict[str | None, str]]:
    """Return the list of GPUs, and the GPU of each op name that has kernels.

    A host event is a launch if a kernel has its correlation id or, failing that, its name. A match by correlation id is
    recorded in `variants`, as an index into the returned list.
    """
    kinds, by_name = events.kinds, dict[str | None, str]()
    on_gpus: dict[str, list[int]] = {}
    for number in sorted(kinds.numbers(kinds.is_kernel), key=lambda number: described[number].device):
        op = described[number]
        on_gpus.setdefault(op.device, []).append(number)
        if op.role != "copy" and op.op_name is not None:
            by_name.setdefault(op.op_name, op.device)
    if on_gpus and len(calls := events.rows(kinds.is_launch & kinds.mask_of(described))):
        kernels = [events.rows(kinds.mask_of(some) & kinds.has("correlation_id")) for some in on_gpus.values()]
        of_kernels = events.column(*kernels)
        for place, rows in enumerate(kernels, 1):
            put(of_kernels, rows, place * _GPU)
        fill(variants, calls, of_kernels, first_with_key(calls, joined(*kernels), events.numbers("correlation_id")))
    return [None, *on_gpus], by_name


def _with_shape(op: Op, variant: int) -> Op:
    """Return the op as self time or a `call`, by its variant. A loop whose body ran on other threads is a `call`."""
    role = "compute" if op.role == CONTROL else op.role
    if variant & _OWN_TIME:
        return op._replace(role=role, is_own_time=True, calls=int(variant & _LAST_OWN_TIME > 0))
    if variant & _ENCLOSES or (op.role == CONTROL and variant & _AWAITS):
        role = "call"
    return op if role == op.role else op._replace(role=role)


@compiled
def _note_variants(
    ops: Ints, inner: Ints, enclosing: Ints, lengths: Longs, for_input: Ints, awaited: Longs, variants: IntsOut
) -> None:
    for at in range(len(ops)):
        if for_input[ops[at]] or awaited[ops[at]]:
            variants[ops[at]] |= (_FOR_INPUT if for_input[ops[at]] else 0) | (_AWAITS if awaited[ops[at]] else 0)
    for at in range(len(inner)):
        if lengths[inner[at]] > awaited[inner[at]]:
            variants[enclosing[inner[at]]] |= _ENCLOSES


@compiled
def _copy_rows(
    chosen: Ints,
    variants: Ints,
    starts: Longs,
    lengths: Longs,
    rows: IntsOut,
    to_variants: IntsOut,
    to_starts: LongsOut,
    to_lengths: LongsOut,
) -> None:
    for at in range(len(chosen)):
        row = chosen[at]
        rows[at], to_variants[at], to_starts[at], to_lengths[at] = row, variants[row], starts[row], lengths[row]


@compiled
def _own_time(
    inner: Ints,
    ops: Ints,
    kinds: Ints,
    on_stream: Bytes,
    compiles: Bytes,
    starts: Longs,
    lengths: Longs,
    enclosing: Ints,
    variants: Ints,
    awaited: Longs,
    passed: LongsOut,
    rows: IntsOut,
    to_variants: IntsOut,
    to_starts: LongsOut,
    to_lengths: LongsOut,
) -> int:
    """Write self-time rows before each inner op and after the last, and return their count.

    The last row carries the call count. An op's time up to the end of a compilation is not self time, although only the
    compiler's last phase has an event. Gaps between a CUDA graph's kernels are idle time, and get no rows. `passed` is
    how much of each enclosing op has been covered.
    """
    count = 0
    for turn in range(3):
        for at in range(len(ops) if turn == 2 else len(inner)):
            row = ops[at] if turn == 2 else inner[at]
            outer = row if turn == 2 else enclosing[row]
            if not variants[outer] & _ENCLOSES or on_stream[kinds[outer]]:
                continue
            begins, is_timed = starts[outer], starts[outer] != UNKNOWN and lengths[outer] != UNKNOWN
            until = lengths[outer] - awaited[outer] if is_timed else 0
            done = passed[outer]
            if turn < 2:
                if (
                    not is_timed
                    or starts[row] == UNKNOWN
                    or lengths[row] <= awaited[row]
                    or compiles[kinds[row]] == turn
                ):
                    continue
                until = min(until, starts[row] - begins) if turn else 0
                passed[outer] = max(done, starts[row] + lengths[row] - begins)
            if turn == 2 or until > done:
                rows[count], to_variants[count] = (
                    outer,
                    variants[outer] | _OWN_TIME | (_LAST_OWN_TIME if turn == 2 else 0),
                )
                to_starts[count], to_lengths[count] = begins + done, max(0, until - done)
                count += 1
    return count


@compiled
def _event_ids(rows: Ints, ids: IntsOut) -> None:
    for at in range(len(ids)):
        ids[at] = rows[at] - 1
