"""Tell which rows of one table and device are already in some files."""

import pyarrow as pa
import pyarrow.compute as pc

from exporter.lake import new_ops
from exporter.lake.data_file import TraceStep, trace_steps, without_trace_steps
from exporter.tables import declarations
from exporter.tables.arrays import as_one_array


class ExistingRows:
    """Identifies rows by trace and step or, if the table is `cut_by` a column, by trace and that column.

    The rows that share such a key are all in one file.
    """

    def __init__(self, table: str) -> None:
        self._cut_by = next((t.cut_by for t in declarations.all_tables() if t.name == table), None)
        self._key = "op_id" if table == new_ops.TABLE else self._cut_by  # ops belong to no trace
        self.trace_steps: set[TraceStep] = set()
        self._traces: dict[int, int] = {}
        self._keys: list[tuple[int, int, pa.Array]] = []  # for each file: its least key, greatest key and all keys

    def add(self, rows: pa.Table) -> None:
        self.trace_steps.update(trace_steps(rows))
        if rows and self._key in rows.column_names:
            keys = pc.unique(self._keys_of(rows))
            self._keys.append((pc.min(keys).as_py(), pc.max(keys).as_py(), keys))

    def others(self, rows: pa.Table) -> pa.Table:
        if not rows or self._key not in rows.column_names:
            return without_trace_steps(rows, self.trace_steps.intersection(trace_steps(rows)))
        keys = self._keys_of(rows)
        least, greatest = pc.min_max(keys).as_py().values()
        near = [some for first, last, some in self._keys if first <= greatest and least <= last]
        return rows.filter(pc.invert(pc.is_in(keys, pa.concat_arrays(near)))) if near else rows

    def _keys_of(self, rows: pa.Table) -> pa.Array:
        if self._cut_by is None:
            return as_one_array(rows[self._key])
        traces = as_one_array(rows["trace_id"]).dictionary_encode()
        bases = [self._traces.setdefault(trace, len(self._traces)) << 32 for trace in traces.dictionary.to_pylist()]
        return pc.add(pa.array(bases, pa.int64()).take(traces.indices), as_one_array(rows[self._cut_by]))
