"""Build a trace's `Work`: kernels, their launches, and the ops that ran on the CPU.

A CPU op that encloses other ops is a `call`, and the gaps between those ops are its self time.
"""

from collections import Counter
from dataclasses import replace

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, LongsOut, compiled
from exporter.families.kineto.context import IN_COMPILER, Contexts
from exporter.families.kineto.events import Events
from exporter.families.kineto.host_time import label_of
from exporter.families.kineto.kinds import COLLECTIVE, ENGINE, GRAPH_LAUNCH, HELPER, HOST_COLLECTIVE, LAUNCH, PRODUCT
from exporter.families.kineto.ops import has_own_kernels, host_op, kernel_op, with_tf32
from exporter.families.kineto.steps import Steps
from exporter.tables.columns import counting, having, joined, numbered_rows, sort, sums_by, take, take_longs
from exporter.timings.ops import SPAN, Op
from exporter.timings.work import Ops, Trace, Work

_WHOLE, _CALL, _OWN_TIME, _LAST_OWN_TIME = range(4)  # which part of its op a row covers


def find_work(events: Events, contexts: Contexts, steps: Steps, spans: Ints, run: str, trace_id: int) -> Work:
    # An execution is the op that launched some kernels, or else the launch itself.
    executions, targets = scratch.ints(events.size), scratch.ints(events.size)
    _find_executions(
        events.kernels, events.launches, events.types, contexts.owners, events.of_kinds, executions, targets
    )
    kernels = sort(joined(events.kernels), _as_longs(executions))
    launches = having(events.order, targets) if len(kernels) else kernel_launches(events)
    rows, shapes, starts, lengths = _cpu_rows(events, contexts)

    parts = [
        _describe_kernels(events, contexts, kernels),
        _describe_launches(events, contexts, launches, targets),
        _describe_cpu_ops(events, contexts, rows, shapes),
        _describe_spans(events, spans),
    ]
    ops, of_ops = list[Op](), list[Ints]()
    for numbers, found in parts:
        of_ops.append(take(counting(len(ops) - 1, len(ops) + len(found)), numbers))
        ops += found
    every = joined(kernels, launches, rows, spans)
    all_starts, all_lengths = take_longs(events.starts, every), take_longs(events.lengths, every)
    of_cpu = slice(len(kernels) + len(launches), op_rows := len(every) - len(spans))
    all_starts[of_cpu], all_lengths[of_cpu] = starts, lengths
    return Work(
        run,
        [Trace(trace_id, slice(0, len(every)))],
        Ops(with_tf32(ops)),
        steps.all,
        op_rows,
        joined(*of_ops),
        take(steps.of_events, every),
        all_starts,
        all_lengths,
        take(counting(-1, events.size), every[:op_rows]),
        {"execution_id": (take(executions, every[:op_rows]), 0)},
        has_all_executions=True,
    )


def kernel_launches(events: Events) -> Ints:
    is_launch = events.column_of(lambda kind: "Launch" in (kind.name or "") and "HostFunc" not in (kind.name or ""))
    return having(events.rows(LAUNCH, GRAPH_LAUNCH), is_launch)


def _describe_kernels(events: Events, contexts: Contexts, rows: Ints) -> tuple[Ints, list[Op]]:
    launches = take(events.launches, rows)
    own = take(events.of_kinds, rows), take(events.of_details, rows)
    numbers, codes = numbered_rows([*own, take(contexts.of_events, launches), take(events.types, launches)])
    found = []
    for kind_number, detail, context_number, launch in codes[1:]:
        kind, context = events.kinds[kind_number], contexts.all[context_number]
        has_op = launch == LAUNCH and has_own_kernels(context)
        found.append(kernel_op(events.device(kind), kind, events.details[detail], context, has_op))
    return numbers, found


def _describe_launches(events: Events, contexts: Contexts, rows: Ints, targets: Ints) -> tuple[Ints, list[Op]]:
    numbers, codes = numbered_rows([take(column, rows) for column in (events.of_kinds, contexts.of_events, targets)])
    found = []
    for kind, context, target in codes[1:]:
        gpu = events.device(events.kinds[target]) if target else f"{events.host}/GPU:0"
        op = host_op(gpu, events.kinds[kind], contexts.all[context])
        found.append(op._replace(role="launch", flops=None, bytes_accessed=None))
    return numbers, found


def _describe_cpu_ops(events: Events, contexts: Contexts, rows: Ints, shapes: Ints) -> tuple[Ints, list[Op]]:
    numbers, codes = numbered_rows([take(contexts.of_events, rows), shapes])
    found = []
    for number, shape in codes[1:]:
        context = contexts.all[number]
        op = host_op(events.device(context.op), context.op, context)
        if shape >= _OWN_TIME:
            op = op._replace(is_own_time=True, calls=int(shape == _LAST_OWN_TIME))
        found.append(op._replace(role="call") if shape == _CALL else op)
    return numbers, found


def _describe_spans(events: Events, rows: Ints) -> tuple[Ints, list[Op]]:
    numbers, codes = numbered_rows([take(events.of_kinds, rows)] * 2)
    labels = [label_of(events.kinds[kind]) for kind, _ in codes[1:]]
    return numbers, [Op(f"{events.host}/CPU:0", label.name, label.cause, SPAN) for label in labels]


def uncounted_products(work: Work) -> list[str]:
    """Return the op types of matrix products with unknown FLOPs, if they take over 5% of all products' time."""
    times = sums_by(counting(0, work.op_rows), work.of_ops, len(work.ops), work.lengths)
    products = [(op, ns) for op, ns in zip(work.ops, times, strict=True) if op.role == "compute" and op.multiplies]
    unknown = Counter[str]()
    for op, ns in products:
        if op.flops is None:
            unknown[op.op_type or ""] += ns
    return [name for name, _ in unknown.most_common()] if 20 * unknown.total() > sum(ns for _, ns in products) else []


def without_flops(work: Work) -> Work:
    return replace(work, ops=Ops(op._replace(flops=None, bytes_accessed=None) for op in work.ops))


def _cpu_rows(events: Events, contexts: Contexts) -> tuple[Ints, Ints, Longs, Longs]:
    """Return the rows, parts (`_WHOLE` etc.), starts and lengths of the ops that make no GPU call."""
    is_on_cpu, enclosing = scratch.ints(events.size), scratch.ints(events.size)
    _mark_cpu_ops(events.order, events.types, events.parents, contexts.owners, contexts.flags, is_on_cpu, enclosing)
    ops = having(events.order, is_on_cpu)
    room = 3 * len(ops)
    rows, shapes, starts, lengths = scratch.ints(room), scratch.ints(room), scratch.longs(room), scratch.longs(room)
    passed = scratch.longs(events.size)
    count = _split_own_time(ops, enclosing, events.starts, events.lengths, passed, rows, shapes, starts, lengths)
    return rows[:count], shapes[:count], starts[:count], lengths[:count]


def _as_longs(column: Ints) -> Longs:
    found = scratch.longs(len(column))
    _widen(column, found)
    return found


@compiled
def _widen(column: Ints, found: LongsOut) -> None:
    for at in range(len(column)):
        found[at] = column[at]


@compiled
def _find_executions(
    kernels: Ints, launches: Ints, types: Ints, owners: Ints, kinds: Ints, executions: IntsOut, targets: IntsOut
) -> None:
    """Set each kernel's execution, and in `targets` the kind of one kernel of each launching event.

    Each kernel of a CUDA graph is an execution by itself.
    """
    for at in range(len(kernels)):
        row, launch = kernels[at], launches[kernels[at]]
        has_op = types[launch] == LAUNCH and types[owners[launch]] >= HELPER
        executions[row] = owners[launch] if has_op else row
        if launch:
            targets[owners[launch] if has_op else launch] = kinds[row]


@compiled
def _mark_cpu_ops(
    order: Ints, types: Ints, parents: Ints, owners: Ints, flags: Ints, is_on_cpu: IntsOut, enclosing: IntsOut
) -> None:
    """Mark the ops that compute on the CPU, and set `enclosing` to the marked op that encloses each.

    Ops that call the GPU or only enqueue a collective are excluded, as are ops run on fake tensors while compiling.
    """
    for at in range(len(order)):
        row = order[at]
        if types[row] >= ENGINE and owners[row] == row and types[row] != COLLECTIVE:
            is_on_cpu[row] = not flags[row] & IN_COMPILER
        elif LAUNCH <= types[row] <= GRAPH_LAUNCH or types[row] == COLLECTIVE:
            row = owners[parents[row]]
            while is_on_cpu[row]:
                is_on_cpu[row], row = 0, owners[parents[row]]
    for at in range(len(order)):
        outer = owners[parents[order[at]]]
        if is_on_cpu[order[at]] and is_on_cpu[outer] and not PRODUCT <= types[outer] <= HOST_COLLECTIVE:
            enclosing[order[at]] = outer


@compiled
def _split_own_time(
    ops: Ints,
    enclosing: Ints,
    starts: Longs,
    lengths: Longs,
    passed: LongsOut,
    rows: IntsOut,
    shapes: IntsOut,
    to_starts: LongsOut,
    to_lengths: LongsOut,
) -> int:
    """Write a row for each op, and self-time rows before each inner op and after the last. Return the row count.

    `passed` is how much of each enclosing op has been covered, plus 1.
    """
    count = 0
    for at in range(len(ops)):
        row, outer = ops[at], enclosing[ops[at]]
        if outer:
            done, until = max(0, passed[outer] - 1), min(lengths[outer], starts[row] - starts[outer])
            passed[outer] = 1 + max(done, min(lengths[outer], until + lengths[row]))
            if until > done:
                rows[count], shapes[count] = outer, _OWN_TIME
                to_starts[count], to_lengths[count] = starts[outer] + done, until - done
                count += 1
    for at in range(len(ops)):
        row = ops[at]
        rows[count], shapes[count] = row, _CALL if passed[row] else _WHOLE
        to_starts[count], to_lengths[count] = starts[row], lengths[row]
        count += 1
        if passed[row]:
            rows[count], shapes[count] = row, _LAST_OWN_TIME
            to_starts[count], to_lengths[count] = starts[row] + passed[row] - 1, lengths[row] - passed[row] + 1
            count += 1
    return count
