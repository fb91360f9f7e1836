"""Remove runs, by name or by age."""

import re
import time
from datetime import timedelta
from typing import TypedDict

from exporter.base import units
from exporter.base.errors import SteplakeError, StorageError, UsageError
from exporter.lake import log
from exporter.lake.commit import Attempt, clean_up, races
from exporter.lake.expiry import expired_files
from exporter.lake.inventory import check_before_writing
from exporter.lake.layout import path_key
from exporter.lake.records import Entry
from exporter.lake.root import Chosen, Lake
from exporter.lake.state import RunState
from exporter.sql.retry import on_fresh_snapshots
from exporter.storage.filesystem import Location, Options
from exporter.upkeep.prepare import UPKEEP


class DroppedRun(TypedDict):
    run: str
    files: int
    rows: int
    bytes: int
    last_recorded_at: str | None  # known only when dropping by age


class Dropped(TypedDict):
    run: str | None  # as it was given
    files: int
    rows: int
    runs: list[DroppedRun]
    dry_run: bool
    warnings: list[str]


@on_fresh_snapshots
def drop(
    lake: Location,
    *,
    run: str | None = None,
    older_than: str | timedelta | None = None,
    dry_run: bool = False,
    storage_options: Options | None = None,
) -> Dropped:
    """Remove the rows and labels of the runs that `run` names, or of those among them that are old.

    A run is old if its newest trace was recorded more than `older_than` ago, such as "30d". The log
    remembers the traces, so that the next export does not bring them back.
    """
    if run is None and older_than is None:
        raise UsageError("say what to drop, with --run or --older-than")
    cutoff_ns = None if older_than is None else time.time_ns() - round(units.seconds_in(older_than, "age") * 1e9)
    opened = Lake(lake, storage_options)
    if run is None:
        states = opened.with_data()
    elif older_than is None and (mended := _mended_if_damaged(opened, run, dry_run)):
        states = [mended]
    else:  # a scheduled job must not fail once the last of its runs has gone
        states = opened.whole_runs(run, may_match_none=True)
    recorded_ns: dict[str, int] = {}
    if cutoff_ns is not None:
        recorded_ns = last_recorded(opened, states)
        if unknown := sorted(state.run for state in states if state.files and state.run not in recorded_ns):
            opened.warnings.append(
                f"kept, since some of their traces do not say when they were recorded: {units.listed(unknown)}"
            )
        states = [state for state in states if recorded_ns.get(state.run, cutoff_ns) < cutoff_ns]
    dropped = []
    for state in sorted(states, key=lambda state: units.in_natural_order(state.run)):
        files = list(
            (state if dry_run else _remove(opened, state, only_as_judged=cutoff_ns is not None)).files.values()
        )
        if files:
            when = recorded_ns.get(state.run)
            dropped.append(
                DroppedRun(
                    run=state.run,
                    files=len(files),
                    rows=sum(file.rows for file in files),
                    bytes=sum(file.size for file in files),
                    last_recorded_at=None if when is None else units.iso_moment(when),
                )
            )
    if not dry_run:
        _publish(opened, states)
    return Dropped(
        run=run,
        files=sum(one["files"] for one in dropped),
        rows=sum(one["rows"] for one in dropped),
        runs=dropped,
        dry_run=dry_run,
        warnings=opened.warnings,
    )


def _publish(lake: Lake, states: list[RunState]) -> None:
    """Publish, which deletes the dropped files.

    Only a full disk is a reason to delete them first, since other engines cannot read a table that lists missing files.
    """
    try:
        lake.publish_or_raise()
    except SteplakeError as error:
        if isinstance(error, StorageError) and error.is_disk_full:
            for state in states:
                lake.storage.delete(expired_files(log.read_log(lake.storage, state)))
        for failure in lake.publish():
            raise SteplakeError(f"the runs are dropped, but {failure}") from None


def _mended_if_damaged(lake: Lake, run: str, dry_run: bool) -> RunState | None:
    """Return the run's rebuilt state if its log is damaged, or else None.

    `run` may be the run's key, since errors about a damaged log give only the key.
    """
    key = run if re.fullmatch(r"[a-z0-9-]+-[0-9a-f]{10}", run) and log.list_logs(lake.storage, run) else path_key(run)
    try:
        state = log.read_log(lake.storage, RunState(key))
        check_before_writing(lake.storage, state)
        return None
    except log.DamagedLogError:
        from exporter.lake.rebuild import mended

        if not dry_run:
            lake.prepare_store(UPKEEP)
        state = mended(lake.storage, key, dry_run).state
        return state if dry_run else clean_up(lake.storage, state, always=True)[0]  # the lost log listed kept files


def last_recorded(lake: Lake, states: list[RunState]) -> dict[str, int]:
    """Return when each run's newest trace was recorded, for the runs where that is known."""
    from exporter.sql.query import fetch
    from exporter.sql.snapshot import Snapshot

    sql = """SELECT run, max(ended_ns) AS end_ns FROM _origins
        GROUP BY run HAVING count(ended_ns) > 0 AND bool_and(ended_ns IS NOT NULL OR NOT has_timings)"""
    return {row["run"]: row["end_ns"] for row in fetch(Snapshot(lake, map(Chosen, states)), sql)}


def _remove(lake: Lake, judged: RunState, only_as_judged: bool) -> RunState:
    """Remove a run's files, and return its state before the removal, or an empty state if the run was kept."""
    state = removed = judged
    has_made_room = False
    for _ in races(judged.run):
        if not state.files:
            break
        if only_as_judged and state.traces != judged.traces:
            lake.warnings.append(f"{judged.run}: kept, since an export has just added to it")
            removed = RunState(judged.key)
            break
        try:
            lake.prepare_store(UPKEEP)
            with Attempt(lake.storage, state) as attempt:
                won = attempt.commit(Entry(state.run, remove=list(state.files), labels=dict.fromkeys(state.labels, "")))
        except StorageError as error:
            if has_made_room:
                raise SteplakeError(f"{error}; {state.run!r} is half dropped, so drop it again with --run") from None
            if not error.is_disk_full:
                raise
            # The disk is too full even for the log entry, so delete the files first.
            lake.storage.delete([*state.files, *state.kept])
            has_made_room, only_as_judged = True, False
            state = log.read_log(lake.storage, state)
            continue
        removed, state = state, attempt.state
        if won:
            break
    lake.prepare_store(UPKEEP)
    clean_up(lake.storage, state)
    return removed
