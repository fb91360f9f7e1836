"""Compare the Delta tables with the runs' logs. Nothing here writes."""

import json
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from exporter.base.errors import MissingFileError
from exporter.base.threads import map_all
from exporter.lake import log
from exporter.lake.delta import actions, table_log
from exporter.lake.delta.publish import read_published
from exporter.lake.delta.published import Published, PublishedRun, all_table_names
from exporter.lake.delta.table_log import DamagedTableError
from exporter.lake.inventory import damaged_log_copies
from exporter.lake.layout import DELTA_LOG, PUBLISHED, RUNS_TABLE
from exporter.lake.records import fingerprint
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage

_Listed = dict[str, tuple[int, str]]  # by path, each file's size and statistics


class Findings(NamedTuple):
    damaged: dict[str, str]  # the problem, by table name or under the key PUBLISHED
    unpublished: list[str]  # the names of runs with unpublished commits


def check(storage: Storage, states: Collection[RunState]) -> Findings:
    """Return the damaged Delta tables and the unpublished runs. No damage is reported while another job publishes."""
    try:
        last = read_published(storage)
    except log.DamagedLogError as error:
        return Findings({PUBLISHED: error.problem}, [])
    published = Published.from_json(last.published)
    heads = {key: run.head for key, run in published.runs.items()}
    current = [state for state in states if heads.get(state.key, 0) == state.head]
    if last.head > last.checkpoint:
        return Findings({}, sorted(state.run for state in states if state.files))
    wanted = defaultdict[str, _Listed](dict)
    for state in current:
        for file in state.files.values():
            stats = actions.as_json(actions.statistics(state.run, file))
            wanted[file.place.table][actions.path_in_table(file)] = file.size, stats
    unchecked = {f"run_key={key}" for key in heads.keys() - {state.key for state in current}}

    def problem(table: str) -> str | None:
        try:
            _check_table(storage, published, table, wanted[table], unchecked)
        except DamagedTableError as error:
            return str(error)
        return None

    problems = dict(zip(all_table_names(), map_all(problem, all_table_names(), storage.threads), strict=True))
    if any(published.runs[state.key] != PublishedRun.of(state) for state in current if state.head):
        problems[PUBLISHED] = f"{PUBLISHED} differs from the runs' logs"
    for path in damaged_log_copies(storage, log.list_logs(storage, PUBLISHED)[PUBLISHED]):
        problems[PUBLISHED] = path
    is_settled = read_published(storage, last).head == last.head
    return Findings(
        {table: text for table, text in problems.items() if text and is_settled},
        sorted(state.run for state in states if state.run and heads.get(state.key, 0) < state.head),
    )


def _check_table(storage: Storage, published: Published, table: str, wanted: _Listed, unchecked: set[str]) -> None:
    versions = table_log.versions_under(storage, f"{table}/{DELTA_LOG}")
    record = published.tables.get(table)
    if max(versions.values(), default=None) != (record and record.version) or (wanted and not record):
        raise DamagedTableError(table, "its newest version is not the one that was published")
    if record is None:
        return
    state = table_log.read(storage, table, record.version)
    schema = state.others["metaData"]["metaData"].get("schemaString", "")
    if state.others["protocol"] != actions.PROTOCOL or fingerprint(schema.encode()) != record.schema:
        raise DamagedTableError(table, "its schema or protocol has changed")
    _check_pointer(storage, table, versions)
    if table == RUNS_TABLE:
        wanted = _runs_file(storage, published, record.file)
    files = {path: action["add"] for path, action in state.files.items() if path.partition("/")[0] not in unchecked}
    if {path: (add.get("size"), add.get("stats")) for path, add in files.items()} != wanted:
        raise DamagedTableError(table, "it does not list the committed files")


def _check_pointer(storage: Storage, table: str, versions: Collection[str]) -> None:
    """Raise if _last_checkpoint is lost or wrong. Some readers start at the checkpoint it names and try no other."""
    try:
        first = table_log.checkpoint_path(table, json.loads(storage.read(table_log.pointer_path(table)))["version"])
    except MissingFileError:
        first = table_log.commit_path(table, 0)
    except (ValueError, KeyError, TypeError):
        first = ""
    if first not in versions:
        raise DamagedTableError(table, "_last_checkpoint is lost or wrong")


def _runs_file(storage: Storage, published: Published, path: str) -> _Listed:
    from exporter.lake.delta import runs_table  # late: it loads Arrow

    with suppress(MissingFileError):
        if runs_table.decode(data := storage.read(f"{RUNS_TABLE}/{path}")) == published.labels:
            return {path: (len(data), actions.as_json({"numRecords": len(published.labels)}))}
    raise DamagedTableError(RUNS_TABLE, f"its file {path} is lost or wrong")
