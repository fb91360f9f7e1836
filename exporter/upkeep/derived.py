"""Make derived data again from the facts in the lake, by the present rules."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base.errors import SteplakeError
from exporter.base.threads import look_ahead
from exporter.families.definition import Family
from exporter.families.derived import derive_all
from exporter.families.registry import FAMILIES, rule_versions
from exporter.lake import log
from exporter.lake.commit import Attempt, rewrite
from exporter.lake.data_file import read_file, write_tables
from exporter.lake.partition import distinct_steps, step_groups
from exporter.lake.records import DataFile, Entry
from exporter.lake.state import RunState
from exporter.sql.outdated import outdated_tables
from exporter.storage.filesystem import Storage
from exporter.tables import declarations
from exporter.tables.arrays import assemble, nulls, stored_type

BATCH_ROWS = 2_000_000  # traces are taken together up to this, which bounds memory unless one is larger
_FILES_AHEAD = 4


def derive_again(storage: Storage, state: RunState) -> RunState:
    """Swap a run's outdated tables for new ones, in one commit."""
    state = rewrite(storage, state, _plan)
    log.fold_log(storage, state)  # an export would not notice if this entry alone were lost
    return state


def _outdated_families(state: RunState) -> list[Family]:
    names = {declarations.table(name).family for name in outdated_tables(state.files.values())}
    return [family for family in FAMILIES.values() if family.name in names]


def _plan(attempt: Attempt) -> Entry | None:
    if not (families := _outdated_families(attempt.state)):
        return None
    storage, pattern = attempt.storage, attempt.begin_writing()
    added: list[DataFile] = []
    removed: list[str] = []
    for family in families:
        tables = {table.name: table for table in declarations.tables_of(family.name)}
        files = [file for file in attempt.state.files.values() if file.place.table in tables]
        if any(file.rule > family.rule_version for file in files):
            raise SteplakeError(f"a later steplake has written to the run {attempt.state.run!r}; refresh it with that")
        removed += (file.path for file in files if tables[file.place.table].derived)
        with_facts = [file for file in files if tables[file.place.table].rows]
        for trace_ids, holders in _batches(storage, with_facts):
            derived = derive_all(family, _facts(storage, holders, trace_ids), trace_ids)
            groups = step_groups(distinct_steps(derived), None)
            added += write_tables(storage, pattern._replace(serial=len(added)), derived, groups, rule_versions())
    return Entry(attempt.state.run, add=added, remove=removed)


def _batches(storage: Storage, files: list[DataFile]) -> Iterator[tuple[list[int], list[DataFile]]]:
    """Yield some traces at a time, with the files that hold their rows."""
    rows: Counter[int] = Counter()
    holders: dict[int, list[DataFile]] = defaultdict(list)
    for file, table in zip(files, _read(storage, files, ["trace_id"]), strict=True):
        for found in pc.value_counts(table["trace_id"]).to_pylist():
            rows[found["values"]] += found["counts"]
            holders[found["values"]].append(file)
    batches: list[list[int]] = []
    held = 0
    for trace_id, count in rows.items():
        if not batches or held + count > BATCH_ROWS:
            batches.append([])
            held = 0
        batches[-1].append(trace_id)
        held += count
    for batch in batches:
        yield batch, list(dict.fromkeys(file for trace_id in batch for file in holders[trace_id]))


def _read(storage: Storage, files: list[DataFile], columns: list[str] | None = None) -> Iterator[pa.Table]:
    return look_ahead(lambda file: read_file(storage, file, columns), files, min(storage.threads, _FILES_AHEAD))


def _facts(storage: Storage, files: list[DataFile], trace_ids: list[int]) -> dict[str, pa.Table]:
    """Return the traces' rows as the builder gives them, with NULL for the columns that a file lacks."""
    parts = defaultdict(list)
    for file, rows in zip(files, _read(storage, files), strict=True):
        declared = declarations.table(file.place.table)
        rows = rows.filter(pc.is_in(rows["trace_id"], pa.array(trace_ids, pa.int64())))
        columns = {c.name: nulls(rows.num_rows, stored_type(c)) for c in declared.columns}
        parts[declared.name].append(
            assemble(declared, columns | dict(zip(rows.column_names, rows.columns, strict=True)))
        )
    return {name: pa.concat_tables(tables).sort_by("trace_id").combine_chunks() for name, tables in parts.items()}
