"""Bring the Delta tables up to what the runs' logs have committed.

Jobs agree on each publication through one more log, which works like a run's. Its entry holds the Delta commits, so any
job can write them out. A checkpoint then says that this has been done.

1. Read that log. If it ends with an entry, write that entry's Delta commits, and then a checkpoint, which says that
   they are written.
2. Read the logs of the runs that have moved on. If a run has only gained files, their numbers tell which. Otherwise
   compare it with the Delta logs.
3. Commit the next entry as in any log, and finish it as in step 1.

So any job can finish another's work, and Delta's files need no exclusive create. Every 20th version gets a Delta
checkpoint, and at least 100 versions are kept. A table whose log is damaged is written whole, as a checkpoint two
versions on. A run whose own log is damaged stays as it was published.
"""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress

from exporter.base.errors import SteplakeError
from exporter.base.threads import map_all
from exporter.lake import log
from exporter.lake.commit import Attempt, offer_entry
from exporter.lake.delta import table_log
from exporter.lake.delta.plan import PublishPlan
from exporter.lake.delta.published import Published, all_table_names, is_publishable
from exporter.lake.delta.table_log import Commit, DamagedTableError, TableState
from exporter.lake.expiry import delete_expired, expired_files
from exporter.lake.layout import PUBLISHED
from exporter.lake.records import Entry
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage

_RACES = 50


def publish(
    storage: Storage,
    heads: Mapping[str, int] | None = None,
    states: Collection[RunState] = (),
    restart: Collection[str] = (),
) -> None:
    """Publish each run whose log has moved on, and then delete the files whose grace period has passed.

    `heads` has the newest entry of each run that may be behind, and saves listing all logs. `states` are newer still,
    and save reading theirs. The tables in `restart` are written afresh.
    """
    known = {state.key: state for state in states}
    heads = {**(all_heads(storage) if heads is None else heads), **{key: state.head for key, state in known.items()}}
    current = _publish_runs(storage, heads, known, set(restart))
    # Deleting is a commit too, which the next job should not take for news.
    if tidied := {state.key: delete_expired(storage, state) for state in current if expired_files(state)}:
        _publish_runs(storage, {key: state.head for key, state in tidied.items()}, tidied, set())


def all_heads(storage: Storage) -> dict[str, int]:
    return {key: listing.head for key, listing in log.list_logs(storage).items()}


def read_published(storage: Storage, known: RunState | None = None) -> RunState:
    return log.read_log(storage, known or RunState(PUBLISHED, is_checked=True))


def _publish_runs(
    storage: Storage, heads: dict[str, int], known: dict[str, RunState], restart: set[str]
) -> list[RunState]:
    """Return the states that were read. No table lists a file that one of them has removed."""
    last = None
    for _ in range(_RACES):
        last = read_published(storage, last)
        _write_out(storage, last, {})
        before = Published.from_json(last.published)
        if not (behind := _behind(before, heads)) and not restart:
            return []
        restart = restart if before.tables else set(all_table_names())
        # The runs are read after what is published, so that no table goes back to an older state.
        states = _read_runs(storage, all_heads(storage) if restart else behind, known)
        try:
            plan = PublishPlan(storage, before, [state for state in states if is_publishable(state)], restart)
        except DamagedTableError:
            if read_published(storage, last).head == last.head:  # or else another job has pruned that log
                restart |= damaged_logs(storage, before)
            continue
        if plan.after == before:
            return states
        attempt = Attempt(storage, last)
        if attempt.commit(Entry("", published=vars(plan.after), delta_commits=plan.commits)):
            _write_out(storage, attempt.state, plan.table_states if attempt.state.head == attempt.number else {})
            return states
        last, heads = attempt.state, all_heads(storage)  # so that among many jobs, one winner does the work of all
    raise SteplakeError(f"other jobs published first, {_RACES} times in a row; try again later")


def _behind(published: Published, heads: Mapping[str, int]) -> set[str]:
    now, runs = time.time(), published.runs
    moved = {key for key, head in heads.items() if head != (runs[key].head if key in runs else 0)}
    return moved | {key for key, run in runs.items() if run.expires is not None and run.expires <= now}


def _read_runs(storage: Storage, keys: Collection[str], known: dict[str, RunState]) -> list[RunState]:
    """A run whose log is damaged stays as it was published. Every command that needs it says so."""

    def read(key: str) -> RunState | None:
        with suppress(log.DamagedLogError):
            known[key] = log.read_log(storage, known.get(key) or RunState(key))
            return known[key]
        return None

    return [state for state in map_all(read, sorted(keys), storage.threads) if state]


def damaged_logs(storage: Storage, published: Published) -> set[str]:
    def damaged(table: str) -> bool:
        with suppress(DamagedTableError):
            table_log.read(storage, table, published.tables[table].version)
            return False
        return True

    found = map_all(damaged, published.tables, storage.threads)
    return {table for table, is_damaged in zip(published.tables, found, strict=True) if is_damaged}


def _write_out(storage: Storage, last: RunState, table_states: Mapping[str, TableState]) -> None:
    """Finish the newest publication, whichever job made it."""
    if last.head > last.checkpoint:
        table_log.write(storage, {table: Commit(*one) for table, one in last.delta_commits.items()}, table_states)
    if last.head > last.checkpoint or last.at_risk:
        log.fold_log(storage, last)


def forget_published(storage: Storage) -> None:
    """Replace a damaged log of publications with an empty one. The next publication writes every table afresh."""
    number = log.list_logs(storage, PUBLISHED)[PUBLISHED].head + 1
    offer_entry(storage, PUBLISHED, number, Entry("").to_json(), storage.has_exclusive_create(PUBLISHED))
    log.fold_log(storage, RunState(PUBLISHED, head=number))
