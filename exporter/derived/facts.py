"""Feed a run's stored facts to the rules, holding only a few of them at a time."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base.threads import CORES, look_ahead, map_all
from exporter.families.definition import StreamedFamily, TraceFacts
from exporter.families.derived import blank_tables, derive_all, small_tables, with_trace_facts
from exporter.families.registry import FAMILIES
from exporter.lake.checksums import read_checked
from exporter.lake.data_file import as_declared, opened, read_file
from exporter.lake.records import DataFile
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage
from exporter.tables import declarations
from exporter.tables.arrays import as_one_array, from_columns, rows_by_trace
from exporter.timings.tables import Tables

BATCH_ROWS = 500_000  # traces are batched up to this many rows, and a larger trace is read in pieces
_ROW_GROUPS_AT_ONCE = 4
_FILES_AHEAD = 4


def derived_pieces(storage: Storage, state: RunState) -> Iterator[list[Iterable[Tables]]]:
    """Yield a list of pieces for each batch of traces. Pieces compute their tables lazily, and may run in parallel."""
    by_table, found = defaultdict[str, list[DataFile]](list), dict[int, TraceFacts]()
    for file in state.files.values():
        by_table[file.place.table].append(file)
    for family in FAMILIES.values():
        names = [t.name for t in declarations.tables_of(family.name) if t.rows or not t.derived]
        files = [
            file
            for name in names
            if name in (names if isinstance(family, StreamedFamily) else family.interprets)
            for file in by_table[name]
        ]
        for rows, its_files in _batches(storage, files):
            if isinstance(family, StreamedFamily) and rows.total() > BATCH_ROWS:
                yield _in_pieces(storage, state.run, family, its_files, *rows, found=found)
            else:
                tables, facts = derive_all(family, state.run, _facts(storage, its_files, rows))
                found |= facts
                yield [[tables]]
    traces = (_declared("traces", read_file(storage, file)) for file in by_table["traces"])
    yield [({"traces": with_trace_facts(rows, found)} for rows in traces)]


def _batches(storage: Storage, files: list[DataFile]) -> Iterator[tuple[Counter[int], list[DataFile]]]:
    """Yield each batch of traces as its row counts by trace id, with the files that hold those rows."""

    def count_rows(file: DataFile) -> dict[int, int]:
        if file.traces is not None and len(file.traces) == 1:
            return {file.traces[0]: file.rows}
        return rows_by_trace(read_file(storage, file, ["trace_id"]))

    rows, files_of = Counter[int](), defaultdict[int, list[DataFile]](list)
    for file, counts in zip(files, look_ahead(count_rows, files, min(storage.threads, _FILES_AHEAD)), strict=True):
        rows.update(counts)
        for trace_id in counts:
            files_of[trace_id].append(file)
    batches, held = list[Counter[int]](), 0
    for trace_id, count in rows.items():
        if not batches or held + count > BATCH_ROWS:
            batches.append(Counter())
            held = 0
        batches[-1][trace_id] = count
        held += count
    for batch in batches:
        yield batch, list(dict.fromkeys(file for trace_id in batch for file in files_of[trace_id]))


def _declared(name: str, rows: pa.Table, trace_ids: Collection[int] = ()) -> pa.Table:
    """Return these traces' rows with the currently declared columns. A column that the file lacks is NULL."""
    if trace_ids and not pc.all(is_wanted := pc.is_in(rows["trace_id"], pa.array(trace_ids, pa.int64()))).as_py():
        rows = rows.filter(is_wanted)
    return from_columns(name, rows.num_rows, **{name: as_one_array(rows[name]) for name in rows.column_names})


def _facts(storage: Storage, files: list[DataFile], trace_ids: Collection[int]) -> Tables:
    """Return the traces' stored tables, ordered as the builder orders them: by trace, then in their original order."""
    parts, tables = defaultdict(list), {}
    read = look_ahead(partial(read_file, storage), files, min(storage.threads, _FILES_AHEAD))
    for file, rows in zip(files, read, strict=True):
        parts[file.place.table].append(_declared(file.place.table, rows, list(trace_ids)))
    for name, some in parts.items():
        order = ["trace_id", *(column.name for column in declarations.table(name).columns if column.serial)]
        tables[name] = pa.concat_tables(some).sort_by([(column, "ascending") for column in order]).combine_chunks()
    return tables


def _in_pieces(
    storage: Storage,
    run: str,
    family: StreamedFamily,
    files: list[DataFile],
    trace_id: int,
    *,
    found: dict[int, TraceFacts],
) -> list[Iterable[Tables]]:
    cut_by = {file: column for file in files if (column := declarations.table(file.place.table).cut_by)}
    content = lru_cache(2 * CORES)(partial(read_checked, storage))

    def piece(place: tuple[DataFile, range], columns: Mapping[str, Collection[str]] | None = None) -> Tables:
        (file, groups), name = place, place[0].place.table
        wanted = columns and ["trace_id", *columns[name]]
        rows = opened(content(file)).read_row_groups(groups, wanted, use_threads=False)
        return {name: _declared(name, as_declared(name, rows), [trace_id])}

    def last_element(place: tuple[DataFile, range]) -> Any:
        name, column = place[0].place.table, cut_by[place[0]]
        return pc.max(piece(place, {name: [column]})[name][column]).as_py() or 0

    every = {file: range(opened(content(file)).num_row_groups) for file in cut_by}
    places = [
        (file, groups[at : at + _ROW_GROUPS_AT_ONCE])
        for file, groups in every.items()
        for at in groups[::_ROW_GROUPS_AT_ONCE]
    ]
    gathering = family.gathering(max(map_all(last_element, places, CORES), default=-1) + 1)
    map_all(lambda place: gathering.add(piece(place, gathering.reads)), places, CORES)
    outline = _facts(storage, [file for file in files if file not in cut_by], [trace_id])
    interpreted = family.interpret(blank_tables(family) | outline, gathering, CORES)
    found |= interpreted.traces
    completed = (map(interpreted.complete, map(piece, [place])) for place in places)
    return [interpreted.tables, [small_tables(run, interpreted)], *completed]
