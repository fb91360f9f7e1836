"""Build the timing tables from any family's `Work`."""

from collections.abc import Iterator
from operator import attrgetter

import pyarrow as pa

from exporter.base.loops import Ints, Longs
from exporter.tables import declarations
from exporter.tables.arrays import from_columns, transposed
from exporter.tables.columns import UNKNOWN, ints_of, take, to_arrow
from exporter.timings.causes import PART_COLUMNS, cause_parts
from exporter.timings.collectives import Collectives, find_collectives
from exporter.timings.device_steps import DeviceStep, device_steps
from exporter.timings.ops import ROW, as_row
from exporter.timings.phases import phase_columns
from exporter.timings.repeats import later_ns
from exporter.timings.work import Work

Tables = dict[str, pa.Table]

_ROWS_AT_ONCE = 2**19
# The attribute of a DeviceStep that gives each column of device_steps.
_OF_CELLS = {c.name: c.name for c in declarations.table("device_steps").columns if hasattr(DeviceStep, c.name)} | {
    "trace_id": "of_step.trace_id",
    "step": "of_step.number",
    "occurrence": "of_step.occurrence",
}


def slices(count: int) -> Iterator[slice]:
    return (slice(start, min(count, start + _ROWS_AT_ONCE)) for start in range(0, count, _ROWS_AT_ONCE))


def timing_tables(work: Work) -> Iterator[Tables]:
    """Yield the timing tables in batches of rows."""
    later, is_used = later_ns(work)
    key, remembered = (work.run, is_used.tobytes()), work.ops.known.get(_op_kinds)
    if remembered is None or remembered[0] != key:  # most batches of a run use the same ops
        remembered = work.ops.known[_op_kinds] = key, *_op_kinds(work, is_used)
    _, ids, kinds = remembered
    yield {"op_kinds": kinds}
    yield from (_op_runs(work, ids, later, some) for some in slices(work.op_rows))
    del later
    yield _of_steps(work)
    yield _of_collectives(work, ids)


def _op_kinds(work: Work, is_used: Ints) -> tuple[pa.Array, pa.Table]:
    """Return each op's id, and the op_kinds table of the ops that ran, sorted by name for better compression."""
    rows = [as_row(op) if used else (0,) for op, used in zip(work.ops, is_used, strict=True)]
    ran = sorted({row[0]: row for row in rows if len(row) > 1}.values(), key=lambda row: (row[2] or "", row[0]))
    columns = transposed(ROW, ran)
    return pa.array([row[0] for row in rows], pa.int64()), from_columns("op_kinds", len(ran), run=work.run, **columns)


def _op_runs(work: Work, ids: pa.Array, later: Longs, rows: slice) -> dict[str, pa.Table]:
    columns = work.whereabouts(work.of_steps[rows], work.of_ops[rows]) | {
        "op_id": pa.DictionaryArray.from_arrays(to_arrow(work.of_ops[rows]), ids, safe=False),
        "start_ns": to_arrow(work.starts[rows], UNKNOWN),
        "duration_ns": to_arrow(work.lengths[rows], UNKNOWN),
        "later_ns": to_arrow(later[rows], -1),
        "source_row": to_arrow(work.source_rows[rows]),
        **{name: to_arrow(column[rows], null) for name, (column, null) in work.further.items()},
    }
    return {"op_runs": from_columns("op_runs", rows.stop - rows.start, **columns)}


def _of_steps(work: Work) -> dict[str, pa.Table]:
    steps, of_phases = device_steps(work)
    cells = [cell for some in steps for cell in some]
    columns = transposed(_OF_CELLS, map(attrgetter(*_OF_CELLS.values()), cells))
    columns |= phase_columns(of_phases, ints_of(cell.number for cell in cells))
    parts = cause_parts(work, steps)
    return {
        "device_steps": from_columns("device_steps", len(cells), run=work.run, **columns),
        "cause_parts": from_columns("cause_parts", len(parts), run=work.run, **transposed(PART_COLUMNS, parts)),
    }


def _of_collectives(work: Work, ids: pa.Array) -> dict[str, pa.Table]:
    def table(found: Collectives) -> pa.Table:
        ops = take(work.of_ops, found.rows)
        columns = work.whereabouts(take(work.of_steps, found.rows), ops)
        columns["op_id"] = ids.take(to_arrow(ops))
        for name, column in zip(("start_ns", "duration_ns", "exposed_ns"), found[1:], strict=True):
            columns[name] = to_arrow(column, UNKNOWN)
        return from_columns("collective_runs", len(ops), **columns)

    tables = [*map(table, find_collectives(work))]
    return {"collective_runs": pa.concat_tables(tables)} if tables else {}
