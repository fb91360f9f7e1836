"""Build `program_runs`: one row for each execution of a program on a device.

An execution lasts as long as its module event on a TPU, or its tf.function call on the host. Elsewhere it lasts from
its first op to its last.
"""

from collections.abc import Iterator

import pyarrow as pa

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, LongsOut, compiled
from exporter.families.xspace.events import Events
from exporter.families.xspace.op_facts import split_module
from exporter.families.xspace.work import Related
from exporter.tables.arrays import from_columns, transposed
from exporter.tables.columns import MOST, UNKNOWN, Numbering, capped_sum, extents, filled, ints_of, known, numbered
from exporter.timings.work import Work

Run = tuple[int | None, str, str | None, int | None, bool, int | None, int | None]
_COLUMNS = ("step", "device", "module", "program_id", "is_single", "start_ns", "duration_ns")


def program_runs(events: Events, related: Related, work: Work) -> pa.Table:
    runs = list(_runs(events, related, work))
    columns = transposed(_COLUMNS, runs)
    return from_columns("program_runs", len(runs), run=work.run, trace_id=events.outline.trace_id, **columns)


def _runs(events: Events, related: Related, work: Work) -> Iterator[Run]:
    kinds, names = events.kinds, dict[int, str | None]()
    own_events = events.rows(kinds.is_module | kinds.has("tf_function_call") & ~kinds.is_op)
    own_devices = events.column(own_events)
    for row in own_events:
        if related.executions[row] == row:
            kind, times = events.kind(row), (known(events.exact_starts[row]), known(events.exact_lengths[row]))
            names[row], program_id = (
                split_module(kind.name) if kind.name and kind.line.prefixes[0] else (kind.name, None)
            )
            own_devices[row] = work.ops.devices.get(kind.line.device, -2) + 1
            yield work.steps[related.steps[row]].number, kind.line.device, names[row], program_id, True, *times

    # Ops without a module come last, since an execution is named after the first of its ops' programs.
    programs = sorted(
        {(op.module, op.program_id) for op in work.ops}, key=lambda p: (p[0] is None, p[0], p[1] is None, p[1])
    )
    places = {program: place for place, program in enumerate(programs)}
    of_ops = ints_of(
        -1 if op.role == "launch" or op.is_own_time else places[op.module, op.program_id] for op in work.ops
    )
    rows, groups, seconds = (scratch.ints(work.op_rows) for _ in range(3))
    of_rows = work.further["execution_id"][0], work.of_ops, work.of_steps, work.source_rows
    nameless, of_events = places.get((None, None), -1), (own_devices, events.enclosing_ops)
    count = _group_rows(*of_rows, of_ops, nameless, work.ops.device_places, *of_events, rows, groups, seconds)
    numbered(numbering := Numbering(), groups[:count], seconds[:count], groups)

    keys, examples, sums = (
        scratch.ints(work.op_rows),
        scratch.ints(len(numbering) + 1),
        filled(len(numbering) + 1, UNKNOWN),
    )
    _sum_groups(rows[:count], groups, work.of_ops, of_ops, work.lengths, keys, examples, sums)
    firsts, lasts = extents(rows[:count], keys, len(examples), work.starts, work.lengths)
    for number, (execution, _) in enumerate(numbering, 1):
        op, step = work.ops[work.of_ops[examples[number]]], work.steps[work.of_steps[examples[number]]].number
        program = (names[execution] or op.module, None) if execution in names else (op.module, op.program_id)
        if execution < 0:
            yield step, op.device, *program, False, None, known(sums[number]) if sums[number] < MOST else None
        elif lasts[number] == UNKNOWN:
            yield step, op.device, *program, True, None, None
        else:
            yield step, op.device, *program, True, firsts[number], lasts[number] - firsts[number]


@compiled
def _group_rows(
    executions: Ints,
    ops: Ints,
    steps: Ints,
    event_ids: Ints,
    programs: Ints,
    nameless: int,
    devices: Ints,
    own_devices: Ints,
    enclosing: Ints,
    rows: IntsOut,
    firsts: IntsOut,
    seconds: IntsOut,
) -> int:
    """Group op rows by execution and device, and return the row count.

    Rows without an execution are grouped by step and op, under keys that count down from -1.
    """
    count = 0
    for row in range(len(executions)):
        op, execution = ops[row], executions[row]
        if programs[op] >= 0 and execution and own_devices[execution] != devices[op] + 1:
            rows[count], firsts[count], seconds[count] = row, execution, devices[op]
            count += 1
        elif programs[op] >= 0 and not execution and programs[op] != nameless and not enclosing[event_ids[row] + 1]:
            rows[count], firsts[count], seconds[count] = row, -1 - steps[row], op
            count += 1
    return count


@compiled
def _sum_groups(
    rows: Ints,
    groups: Ints,
    ops: Ints,
    programs: Ints,
    lengths: Longs,
    keys: IntsOut,
    examples: IntsOut,
    sums: LongsOut,
) -> None:
    seen = 0
    for at in range(len(rows)):
        row, group = rows[at], groups[at]
        if group > seen or programs[ops[row]] < programs[ops[examples[group]]]:
            examples[group] = row
        keys[row], seen = group, max(seen, group)
        if lengths[row] != UNKNOWN:
            sums[group] = capped_sum(sums[group], lengths[row])
