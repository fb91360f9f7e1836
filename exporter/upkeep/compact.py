"""Merge small partitions, and checkpoint the log."""

from datetime import timedelta
from functools import partial
from typing import TypedDict

import pyarrow as pa

from exporter.base import units
from exporter.base.errors import SteplakeError
from exporter.base.threads import map_all
from exporter.lake import log
from exporter.lake.commit import Attempt, clean_up, garbage_among, rewrite
from exporter.lake.data_file import read_file, write_file
from exporter.lake.expiry import end_of_grace
from exporter.lake.inventory import DataFiles, check_for_lost_entries, data_among, list_data
from exporter.lake.layout import LABELS, DataPath
from exporter.lake.merges import next_merges
from exporter.lake.records import DataFile, Entry
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from exporter.storage.filesystem import Location, Options, Storage
from exporter.upkeep.prepare import UPKEEP


class Compaction(TypedDict):
    ok: bool
    runs: int
    files_before: int
    files_after: int
    garbage_deleted: int
    log_entries_folded: int
    errors: list[str]
    warnings: list[str]


def compact(
    lake: Location,
    *,
    run: str | None = None,
    grace: str | timedelta | None = None,
    storage_options: Options | None = None,
) -> Compaction:
    """Merge small partitions, delete what dead jobs left and checkpoint the log, of one run or of all.

    The merged files stay for `grace`, by default "6h", so that queries under way can finish. A run that cannot be
    compacted is listed under "errors" and makes "ok" false; the others are still compacted.
    """
    grace_seconds = None if grace is None else units.seconds_in(grace, "grace period")
    opened = Lake(lake, storage_options)
    if opened.needs_migration:
        opened.prepare_for_writing(UPKEEP)
    errors: list[str] = []
    # One listing of the whole lake costs far fewer requests than one for each run and table.
    paths = [] if run else opened.all_paths()
    present, listings = data_among(paths), log.logs_among(paths)
    states = opened.whole_runs(run) if run else opened.checked_states(present, listings, errors)
    garbage, folded, compacted = 0, 0, list[RunState]()
    for state in states:
        try:
            if run:
                present[state.key] = list_data(opened.storage, state.key, {"traces", LABELS, *state.tables})
                check_for_lost_entries(opened.storage, state, present[state.key])
            _check_nothing_is_missing(opened.storage, state, present[state.key])
            is_untidy = state.write_markers or state.at_risk or garbage_among(present[state.key], state)
            if is_untidy or state.head > state.checkpoint or next_merges(state):
                opened.prepare_for_writing(UPKEEP)
                state = rewrite(opened.storage, state, partial(_merge_next, grace_seconds=grace_seconds))
                state, swept = clean_up(opened.storage, state, always=True)
                garbage += swept
                folded += log.fold_log(opened.storage, state)
        except SteplakeError as error:
            errors.append(str(error))
        compacted.append(state)
    opened.update_views(UPKEEP)
    log.update_listing(opened.storage)
    errors += opened.publish(None if run else {}, compacted)
    return Compaction(
        ok=not errors,
        runs=len(states),
        files_before=sum(len(state.files) for state in states),
        files_after=sum(len(state.files) for state in compacted),
        garbage_deleted=garbage,
        log_entries_folded=folded,
        errors=errors,
        warnings=opened.warnings,
    )


def _check_nothing_is_missing(storage: Storage, state: RunState, listed: DataFiles) -> None:
    """Raise if a committed file is missing, since a file that looks like garbage may be the only copy of its rows."""
    for path in state.files.keys() - listed.keys():
        if not storage.file(path) and path in log.read_log(storage, state).files:
            raise SteplakeError(f"{path} is missing; run `steplake repair`")


def _merge_next(attempt: Attempt, grace_seconds: float | None) -> Entry | None:
    """Return an entry that merges one group of partitions, so that losing a race with an export wastes little."""
    if not (merges := next_merges(attempt.state)):
        return None
    pattern = attempt.begin_writing()
    added = [
        _merge(attempt.storage, place._replace(number=pattern.number, token=pattern.token, serial=serial), files)
        for serial, (place, files) in enumerate(merges)
    ]
    removed = [file.path for _, files in merges for file in files]
    return Entry(attempt.state.run, add=added, remove=removed, keep_until=end_of_grace(grace_seconds))


def _merge(storage: Storage, place: DataPath, files: list[DataFile]) -> DataFile:
    table = pa.concat_tables(map_all(partial(read_file, storage), files, storage.threads), promote_options="default")
    # A column that older files lack has become nullable.
    fields = [field.with_nullable(field.nullable or table[field.name].null_count > 0) for field in table.schema]
    table = pa.Table.from_arrays(table.columns, schema=pa.schema(fields))
    return write_file(storage, place, table.sort_by("step"), min(file.rule for file in files))
