"""Bring the Delta tables up to date with the runs' logs.

Jobs agree on each publication through the log in `_published`, which works like a run's. Each of its entries holds the
Delta commits, so any job can write them out.

1. Read that log. If it ends with an entry, write that entry's Delta commits, and then a checkpoint of that log to
   record that they are written.
2. Read the logs of the runs that have new commits. If a run has only gained files, their entry numbers tell which are
   new. Otherwise compare the run with the Delta logs.
3. Commit the next entry as in any log, and finish it as in step 1.

So any job can finish another's work, and Delta's files need no exclusive create. Every 20th version gets a Delta
checkpoint, and at least 100 versions are kept. A table whose Delta log is damaged is written in full, as a checkpoint
two versions later. A run whose own log is damaged stays as it was last published.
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
    """Publish each run that has new commits, and then delete the files whose grace period has passed.

    `heads` has the newest entry number of each run that may be unpublished, and saves listing all logs. `states`
    override `heads`, and save reading those runs' logs. The tables in `restart` are written from scratch.
    """
    known = {state.key: state for state in states}
    heads = {**(all_heads(storage) if heads is None else heads), **{key: state.head for key, state in known.items()}}
    current = _publish_runs(storage, heads, known, set(restart))
    # Deleting files is a commit too. Publish it now, so that the next job does not find the run unpublished.
    if tidied := {state.key: delete_expired(storage, state) for state in current if expired_files(state)}:
        _publish_runs(storage, {key: state.head for key, state in tidied.items()}, tidied, set())


def all_heads(storage: Storage) -> dict[str, int]:
    return {key: listing.head for key, listing in log.list_logs(storage).items()}


def read_published(storage: Storage, known: RunState | None = None) -> RunState:
    return log.read_log(storage, known or RunState(PUBLISHED, is_checked=True))


def _publish_runs(
    storage: Storage, heads: dict[str, int], known: dict[str, RunState], restart: set[str]
) -> list[RunState]:
    """Publish, and return the run states that were read. No Delta table then lists a file that those have removed."""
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
            if read_published(storage, last).head == last.head:  # otherwise another job has pruned the Delta log
                restart |= damaged_logs(storage, before)
            continue
        if plan.after == before:
            return states
        attempt = Attempt(storage, last)
        if attempt.commit(Entry("", published=vars(plan.after), delta_commits=plan.commits)):
            _write_out(storage, attempt.state, plan.table_states if attempt.state.head == attempt.number else {})
            return states
        last, heads = attempt.state, all_heads(storage)  # all runs, so that one winner publishes for every job
    raise SteplakeError(f"other jobs published first, {_RACES} times in a row; try again later")


def _behind(published: Published, heads: Mapping[str, int]) -> set[str]:
    now, runs = time.time(), published.runs
    moved = {key for key, head in heads.items() if head != (runs[key].head if key in runs else 0)}
    return moved | {key for key, run in runs.items() if run.expires is not None and run.expires <= now}


def _read_runs(storage: Storage, keys: Collection[str], known: dict[str, RunState]) -> list[RunState]:
    """Return the runs' states, skipping damaged logs.

    Such a run stays as it was last published, and every command that needs the run reports the damage.
    """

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
    """Write the Delta commits of the newest publication, whichever job made it, and then checkpoint `_published`."""
    if last.head > last.checkpoint:
        table_log.write(storage, {table: Commit(*one) for table, one in last.delta_commits.items()}, table_states)
    if last.head > last.checkpoint or last.at_risk:
        log.fold_log(storage, last)


def forget_published(storage: Storage) -> None:
    """Replace a damaged `_published` log with an empty one. The next publication then rewrites every table."""
    number = log.list_logs(storage, PUBLISHED)[PUBLISHED].head + 1
    offer_entry(storage, PUBLISHED, number, Entry("").to_json(), storage.has_exclusive_create(PUBLISHED))
    log.fold_log(storage, RunState(PUBLISHED, head=number))
