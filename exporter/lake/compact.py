"""Merge small partitions, fold the log, and drop runs."""

from collections import Counter, defaultdict
from typing import Any

import google_crc32c
import pyarrow as pa
import pyarrow.parquet as pq

from exporter.errors import MissingFileError, SteplakeError
from exporter.lake import log
from exporter.lake.commit import Attempt, clean_up, races
from exporter.lake.files import write_file
from exporter.lake.layout import NO_STEP, DataPath
from exporter.lake.root import Lake
from exporter.lake.state import DataFile, Entry, RunState
from exporter.lake.store import Store
from exporter.threads import map_all

PARTITION_ROWS = 2_000_000  # over all tables; this bounds the memory of a merge

Merge = tuple[DataPath, list[DataFile]]  # where to, and from what


def compact(lake: Lake, run: str | None = None) -> dict[str, Any]:
    errors: list[str] = []
    states = [lake.state(run)] if run else list(lake.states(on_damage=errors.append).values())
    lake.prepare_for_writing()
    totals = Counter(files_before=0, files_after=0, garbage_deleted=0, log_entries_folded=0)
    for state in states:
        totals["files_before"] += len(state.files)
        try:
            state = _merge_all(lake.store, state)
            state, swept = clean_up(lake.store, state, always=True)
            totals.update(garbage_deleted=swept, log_entries_folded=log.fold_log(lake.store, state))
        except SteplakeError as error:
            errors.append(str(error))
        totals["files_after"] += len(state.files)
    return {"ok": not errors, "runs": len(states), **totals, "errors": errors, "warnings": lake.warnings}


def drop(lake: Lake, run: str) -> dict[str, Any]:
    """Remove a run's rows. Read positions stay, so that the next export does not bring it back."""
    state = lake.state(run)
    lake.prepare_for_writing()
    dropped = list(state.files.values())
    for _ in races(run):
        if not state.files:
            break
        with Attempt(lake.store, state) as attempt:
            won = attempt.commit(Entry(run, remove=list(state.files)))
        dropped, state = list(state.files.values()), attempt.state
        if won:
            break
    clean_up(lake.store, state)
    return {
        "run": run,
        "files": len(dropped),
        "rows": sum(f.rows for f in dropped),
        "warnings": lake.warnings,
    }


def _merge_all(store: Store, state: RunState) -> RunState:
    """Commit one partition at a time, so that a race with an export wastes little."""
    lost = races(state.run)
    while merges := _next_merges(state):
        with Attempt(store, state) as attempt:
            pattern = attempt.begin_writing()
            try:
                added = [
                    _merge(
                        store,
                        place._replace(number=pattern.number, token=pattern.token, serial=serial),
                        files,
                    )
                    for serial, (place, files) in enumerate(merges)
                ]
            except MissingFileError:
                state = log.read_log(store, state)
                if state.head < attempt.number:
                    raise
                next(lost)
                continue
            removed = [file.path for _, files in merges for file in files]
            if not attempt.commit(Entry(state.run, add=added, remove=removed)):
                next(lost)
        state = attempt.state
    return state


def _next_merges(state: RunState) -> list[Merge]:
    """Return the merges of the first group of partitions that has any."""
    partitions: dict[str | None, list[DataFile]] = defaultdict(list)
    for file in state.files.values():
        partitions[file.place.step_from].append(file)
    groups = [partitions.pop(stepless, []) for stepless in (None, NO_STEP)]
    rows = PARTITION_ROWS
    for step_from in sorted(partitions, key=lambda step: int(step or 0)):
        added = sum(file.rows for file in partitions[step_from])
        if rows + added > PARTITION_ROWS:
            groups.append([])
            rows = 0
        groups[-1] += partitions[step_from]
        rows += added
    return next(filter(None, map(_merges_in, groups)), [])


def _merges_in(group: list[DataFile]) -> list[Merge]:
    folders: dict[DataPath, list[list[DataFile]]] = defaultdict(lambda: [[]])
    for file in group:
        folder = file.place._replace(step_from=group[0].place.step_from, number=0, token="")
        if sum(f.rows for f in folders[folder][-1]) + file.rows > PARTITION_ROWS:
            folders[folder].append([])
        folders[folder][-1].append(file)
    return [
        (folder, files)
        for folder, chunks in folders.items()
        for files in chunks
        if len(files) > 1 or (files and files[0].place.step_from != folder.step_from)
    ]


def _merge(store: Store, place: DataPath, files: list[DataFile]) -> DataFile:
    def load(file: DataFile) -> pa.Table:
        data = store.read(file.path)
        if google_crc32c.value(data) != file.crc32c:
            raise SteplakeError(f"{file.path} is damaged, so its run was not compacted; run `steplake verify`")
        text = [field.name for field in pq.read_schema(pa.BufferReader(data)) if field.type == pa.string()]
        return pq.ParquetFile(pa.BufferReader(data), read_dictionary=text).read(use_threads=False)

    table = pa.concat_tables(map_all(load, files, store.storage.threads), promote_options="default")
    # A column that older files lack has become nullable.
    fields = [field.with_nullable(field.nullable or table[field.name].null_count > 0) for field in table.schema]
    table = pa.Table.from_arrays(table.columns, schema=pa.schema(fields))
    return write_file(store, place, table.sort_by("step"))
