"""Migrate a lake of format 1 or 2 to the present one. A migration is safe to kill, and to run twice at once.

Those formats stored each log file once, kept labels only in the log, had older rules and unsigned columns, and cached
some views' results. Their logs have neither `blocks` nor `traces` for a file. So until a run is migrated, a query
fetches a whole file to check it, and `repair` has to infer a file's traces from its steps and its name.

1. Raise the version in `_lake.json`, with `"migrating": true`. A job that finds this key starts the migration over.
2. Write `views.sql`, and then each run's labels, data files and a checkpoint.
3. Delete the folders `answers` and `xplane_problems`, and then the key `migrating`.
"""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from exporter.base.errors import DamagedFileError, MissingFileError
from exporter.base.notices import notice
from exporter.base.threads import look_ahead, map_all
from exporter.base.units import counted
from exporter.lake import log, version
from exporter.lake.commit import clean_up, record_labels
from exporter.lake.expiry import delete_expired
from exporter.lake.layout import FORMAT_VERSION, LOG, VERSION_FILE, batch_of
from exporter.lake.records import DataFile
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage
from exporter.tables.declarations import all_tables

if TYPE_CHECKING:
    from exporter.lake.data_file import TraceRows

Derive = Callable[[Storage, RunState], RunState]

RETIRED_FOLDERS = ("answers/", "xplane_problems/")  # all that they held was derived
_RUNS_BETWEEN_NOTICES = 100
_RUNS_AT_ONCE = 2  # deriving takes a core, and memory


def migrate(
    storage: Storage, found: version.Version | None, write_views: Callable[[], None], derive_again: Derive
) -> None:
    """Migrate every run. The version is raised first, so that older releases refuse the lake from then on."""
    version.write(storage, version.MIGRATING)
    write_views()  # an older views.sql refuses the lake too
    paths = storage.paths_under(LOG)
    keys = sorted(log.logs_among(paths))
    if keys and found == version.UNKNOWN:
        notice(
            f"{storage.label}: {VERSION_FILE} is lost or damaged; checking the format of {counted(len(keys), 'run')}"
        )
    elif keys:
        notice(f"{storage.label}: migrating {counted(len(keys), 'run')} to lake format {FORMAT_VERSION}")
    for done, _ in enumerate(
        look_ahead(lambda key: _migrate_run(storage, key, derive_again), keys, min(storage.threads, _RUNS_AT_ONCE)), 1
    ):
        if done % _RUNS_BETWEEN_NOTICES == 0:
            notice(f"{storage.label}: migrated {done:,} of {len(keys):,} runs")
    storage.delete([path for path in paths if path.endswith(".note")])  # these barred sources from being exported
    for folder in RETIRED_FOLDERS:
        storage.delete([path for path in storage.paths_under(folder.rstrip("/")) if "/run_key=" in path])
        if storage.is_local:
            with suppress(OSError):  # it is missing, or holds a user's files
                os.rmdir(storage.full_path(folder))
    version.write(storage, version.CURRENT)


def _migrate_run(storage: Storage, key: str, derive_again: Derive) -> None:
    try:
        state = log.read_log(storage, RunState(key))
    except log.DamagedLogError:
        return  # every command reports it, and `repair` writes it in the present format
    record_labels(storage, state.key, state.head, state.labels)
    try:
        state = derive_again(storage, state)
    except (DamagedFileError, MissingFileError, log.DamagedLogError) as error:  # other runs must still migrate
        notice(f"{state.run} is left for `steplake repair`: {error}")
    log.fold_log(storage, delete_expired(storage, clean_up(storage, state)[0]))  # no Delta table has the old files


def traces_of_damaged(storage: Storage, state: RunState, healthy: list[DataFile]) -> dict[str, set[int]]:
    """Return the trace ids in each file that is not `healthy`: those the log lists, or else all that may be there."""
    from exporter.lake.data_file import trace_rows, traces_in  # late: it loads Arrow

    damaged = [state.files[path] for path in state.files.keys() - {file.path for file in healthy}]
    found = {file.path: set(file.traces) for file in damaged if file.traces is not None}
    if len(found) == len(damaged):
        return found
    rows, held = trace_rows(storage, healthy), defaultdict[tuple[str, str | None], set[int]](set)
    for file, traces in zip(healthy, map_all(partial(traces_in, storage), healthy, storage.threads), strict=True):
        held[file.place.table, file.place.device_key].update(traces)
    counts = [file.rows for file in state.files.values() if file.place.table == "traces"]
    # The log also remembers dropped traces, which must stay dropped.
    stored = state.traces if all(counts) and sum(counts) == len(state.traces) else set().union(*held.values())
    for file in (file for file in damaged if file.traces is None):
        suspects = _suspects(file, rows, held[file.place.table, file.place.device_key]) | (stored - rows.keys())
        found[file.path] = suspects or (set(state.traces - rows.keys() or stored) if file.rows else set())
    return found


def _suspects(file: DataFile, rows: "TraceRows", held_beside: set[int]) -> set[int]:
    family, batch = {table.name: table.family for table in all_tables()}.get(file.place.table), batch_of(file.path)
    is_from_export = any(row["step"] is None and batch_of(row["path"]) == batch for row in rows.values())

    def may_be_in(row: dict[str, Any]) -> bool:
        if row["step"] is None:  # its rows may be at any step, but the files of one batch have similar names
            return batch_of(row["path"]) == batch or not is_from_export
        is_in_range = file.step_min is None or file.step_min <= row["step"] <= (file.step_max or 0)
        return is_in_range and row["trace_id"] not in held_beside  # a trace has one file per table and device

    return {trace for trace, row in rows.items() if row["kind"] == family and may_be_in(row)}
