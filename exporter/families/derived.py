"""Compute the derived tables of traces whose fact tables are in memory."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.definition import Family, Interpreted, StreamedFamily, TraceFacts
from exporter.tables import declarations
from exporter.tables.arrays import as_one_array, from_rows, stored_type, used_text, with_columns
from exporter.timings.tables import Tables

_FEW_TEXTS = 1000


@cache
def blank_tables(family: Family) -> Tables:
    return {table.name: from_rows(table.name, []) for table in declarations.tables_of(family.name) if not table.cut_by}


def derive_all(family: Family, run: str, facts: Mapping[str, pa.Table]) -> tuple[Tables, dict[int, TraceFacts]]:
    """Return the derived tables and the derived columns of `traces`. Each trace's rows must be contiguous."""
    if not isinstance(family, StreamedFamily):
        found = family.interpret(blank_tables(family) | dict(facts))
        return joined([small_tables(run, found), *found.tables]), found.traces
    parts, traces = list[Tables](), dict[int, TraceFacts]()
    cut = {table.name: table.cut_by for table in declarations.tables_of(family.name) if table.cut_by}
    for tables in _by_trace(facts):
        events = {name: tables.pop(name) for name in cut if name in tables}
        gathering = family.gathering(
            max((pc.max(rows[cut[name]]).as_py() + 1 for name, rows in events.items()), default=0)
        )
        gathering.add(events)
        found = family.interpret(blank_tables(family) | tables, gathering)
        parts += small_tables(run, found), found.complete(events), *found.tables
        traces |= found.traces
    return joined(parts), traces


def small_tables(run: str, found: Interpreted) -> Tables:
    return {"trace_problems": from_rows("trace_problems", found.problems, run=run)} if found.problems else {}


def with_trace_facts(traces: pa.Table, facts: Mapping[int, TraceFacts]) -> pa.Table:
    rows = [facts.get(trace_id, TraceFacts()) for trace_id in traces["trace_id"].to_pylist()]
    types = {column.name: stored_type(column) for column in declarations.table("traces").columns}
    return with_columns(
        traces, **{name: pa.array([getattr(row, name) for row in rows], types[name]) for name in TraceFacts._fields}
    )


def joined(parts: Iterable[Tables]) -> Tables:
    """Concatenate the parts by table, omitting empty tables. Traces share ops, so `op_kinds` is deduplicated."""
    found = defaultdict[str, list[pa.Table]](list)
    for part in parts:
        for name, table in part.items():
            if table.num_rows:
                found[name].append(table)
    tables = {name: pa.concat_tables(some, promote_options="permissive") for name, some in found.items()}
    if len(found.get("op_kinds", ())) > 1:
        ids = as_one_array(tables["op_kinds"]["op_id"])
        tables["op_kinds"] = tables["op_kinds"].take(pc.index_in(pc.unique(ids), ids))
    return tables


def _by_trace(facts: Mapping[str, pa.Table]) -> list[Tables]:
    by_trace: dict[int, Tables] = defaultdict(dict)
    for name, table in facts.items():
        runs = pc.run_end_encode(as_one_array(table["trace_id"]))
        ends = runs.run_ends.to_pylist()
        # Trim large dictionaries to each trace's own strings, or every trace would search the strings of all traces.
        texts = (field.name for field in table.schema if len(ends) > 1 and pa.types.is_dictionary(field.type))
        wordy = [text for text in texts if len(as_one_array(table[text]).dictionary) > _FEW_TEXTS]
        for trace_id, start, end in zip(runs.values.to_pylist(), [0, *ends], ends, strict=False):
            rows = table.slice(start, end - start)
            by_trace[trace_id][name] = with_columns(
                rows, **{text: used_text(as_one_array(rows[text])) for text in wordy}
            )
    return list(by_trace.values())
