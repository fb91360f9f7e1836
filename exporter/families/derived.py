"""Apply a family's rules to its traces."""

from collections import defaultdict
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.definition import Family
from exporter.tables import declarations
from exporter.tables.arrays import from_rows, used_text, whole


def blank_tables(family: Family) -> dict[str, pa.Table]:
    return {table.name: from_rows(table.name, []) for table in declarations.tables_of(family.name)}


def derive_all(family: Family, facts: Mapping[str, pa.Table], trace_ids: list[int]) -> dict[str, pa.Table]:
    """Return the derived tables of some traces. The rows of each trace must lie together."""
    blank = blank_tables(family)
    by_trace: dict[int, dict[str, pa.Table]] = defaultdict(dict)
    for name, table in facts.items():
        runs = pc.run_end_encode(whole(table["trace_id"]))
        ends = runs.run_ends.to_pylist()
        for trace_id, start, end in zip(runs.values.to_pylist(), [0, *ends], ends, strict=False):
            by_trace[trace_id][name] = table if len(ends) == 1 else _with_own_text(table.slice(start, end - start))
    parts = defaultdict(list)
    for trace_id in trace_ids:
        for name, table in family.derive(blank | by_trace[trace_id]).items():
            if table.num_rows:
                parts[name].append(table)
    return {name: pa.concat_tables(tables) for name, tables in parts.items()}


def _with_own_text(table: pa.Table) -> pa.Table:
    """Otherwise each trace would search the dictionaries of all."""
    return pa.table([used_text(column.combine_chunks()) for column in table.columns], schema=table.schema)
