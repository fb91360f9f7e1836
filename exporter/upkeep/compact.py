"""Merge small partitions, and fold the log."""

from collections import defaultdict
from functools import partial
from typing import TypedDict

import pyarrow as pa

from exporter.base.errors import SteplakeError
from exporter.base.threads import map_all
from exporter.lake import log
from exporter.lake.commit import Attempt, clean_up, rewrite
from exporter.lake.data_file import read_file, write_file
from exporter.lake.layout import NO_STEP, DataPath
from exporter.lake.records import DataFile, Entry
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from exporter.sql.script import views_script
from exporter.storage.filesystem import Location, Options, Storage

PARTITION_ROWS = 2_000_000  # over all tables; this bounds the memory of a merge

Merge = tuple[DataPath, list[DataFile]]  # where to, and from what


class Compaction(TypedDict):
    ok: bool
    runs: int
    files_before: int
    files_after: int
    garbage_deleted: int
    log_entries_folded: int
    errors: list[str]
    warnings: list[str]


def compact(lake: Location, *, run: str | None = None, storage_options: Options | None = None) -> Compaction:
    """Merge small partitions, delete what dead jobs left, and fold the log, of one run or of all.

    A run that cannot be compacted is listed under "errors" and makes "ok" false; the others still are.
    """
    opened = Lake(lake, storage_options)
    errors: list[str] = []
    states = opened.whole_runs(run) if run else list(opened.states(on_damage=errors.append).values())
    opened.prepare_for_writing(views_script)
    files_after = garbage = folded = 0
    for state in states:
        try:
            state = rewrite(opened.storage, state, _merge_next)
            state, swept = clean_up(opened.storage, state, always=True)
            garbage += swept
            folded += log.fold_log(opened.storage, state)
        except SteplakeError as error:
            errors.append(str(error))
        files_after += len(state.files)
    return Compaction(
        ok=not errors,
        runs=len(states),
        files_before=sum(len(state.files) for state in states),
        files_after=files_after,
        garbage_deleted=garbage,
        log_entries_folded=folded,
        errors=errors,
        warnings=opened.warnings,
    )


def _merge_next(attempt: Attempt) -> Entry | None:
    """Commit one partition at a time, so that a race with an export wastes little."""
    if not (merges := _next_merges(attempt.state)):
        return None
    pattern = attempt.begin_writing()
    added = [
        _merge(attempt.storage, place._replace(number=pattern.number, token=pattern.token, serial=serial), files)
        for serial, (place, files) in enumerate(merges)
    ]
    return Entry(attempt.state.run, add=added, remove=[file.path for _, files in merges for file in files])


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


def _merge(storage: Storage, place: DataPath, files: list[DataFile]) -> DataFile:
    table = pa.concat_tables(map_all(partial(read_file, storage), files, storage.threads), promote_options="default")
    # A column that older files lack has become nullable.
    fields = [field.with_nullable(field.nullable or table[field.name].null_count > 0) for field in table.schema]
    table = pa.Table.from_arrays(table.columns, schema=pa.schema(fields))
    return write_file(storage, place, table.sort_by("step"), min(file.rule for file in files))
