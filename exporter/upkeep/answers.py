"""Compute the stored views of runs, and commit their rows."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import google_crc32c
import pyarrow as pa
import pyarrow.compute as pc

from exporter.base.errors import DamagedFileError, SteplakeError
from exporter.base.threads import map_all
from exporter.lake import log
from exporter.lake.checksums import of_blocks
from exporter.lake.commit import Attempt, garbage_among, rewrite
from exporter.lake.inventory import list_answers
from exporter.lake.layout import STORED_VIEWS, answer_folder
from exporter.lake.records import Answers, Entry, StoredFile
from exporter.lake.root import Chosen, Lake
from exporter.lake.state import RunState
from exporter.sql import catalog, stored
from exporter.sql.outdated import outdated_tables
from exporter.sql.retry import LakeChangedError
from exporter.sql.script import views_script
from exporter.tables.parquet import encode

BATCH_ROWS = 2_000_000  # runs are computed together up to this, since binding the views costs more than a small run
_SHARED = ("_work", "_device_steps")  # several stored views read these

Rows = dict[str, pa.Table]  # by view


class Stored(NamedTuple):
    runs: list[str]
    errors: list[str]
    damage: list[str]  # those errors that call for `repair`


def lacks_answers(state: RunState) -> bool:
    """Answers from outdated steps would hide the advice to derive those again."""
    return bool(state.files) and not stored.has_answers(state) and not outdated_tables(state.files.values())


def store_answers(lake: Lake, states: list[RunState]) -> Stored:
    """Store the answers of those runs that lack them. One that another job changes meanwhile is left for next time."""
    done = Stored([], [], [])
    for batch in _batches(list(filter(lacks_answers, states))):
        lake.prepare_for_writing(views_script)
        _store(lake, batch, done)
    return done


def _batches(states: list[RunState]) -> Iterator[list[RunState]]:
    batch, held = list[RunState](), 0
    for state in states:
        rows = sum(file.rows for file in state.files.values())
        if batch and held + rows > BATCH_ROWS:
            yield batch
            batch, held = [], 0
        batch.append(state)
        held += rows
    if batch:
        yield batch


def _store(lake: Lake, batch: list[RunState], done: Stored) -> None:
    def leave(state: RunState, error: SteplakeError) -> None:
        if isinstance(error, LakeChangedError):
            lake.warnings.append(f"{state.run}: its answers were not stored, since another job has just changed it")
        else:
            done.errors.append(f"{state.run}: its answers were not stored: {error}")
            if isinstance(error, DamagedFileError):
                done.damage.append(done.errors[-1])

    try:
        computed = compute(lake, batch)
    except SteplakeError as error:
        if len(batch) == 1:
            leave(batch[0], error)
        else:  # find the run at fault
            _store(lake, batch[: len(batch) // 2], done)
            _store(lake, batch[len(batch) // 2 :], done)
        return
    for state, rows in zip(batch, computed, strict=True):
        try:
            state = rewrite(lake.storage, state, partial(_plan, stored.basis(state), rows))
            # A rebuilt log has forgotten earlier ones, which a glob would read twice.
            lake.storage.delete(garbage_among(list_answers(lake.storage, state.key), state))
            log.fold_log(lake.storage, state)
            done.runs.append(state.run)
        except SteplakeError as error:
            leave(state, error)


def compute(lake: Lake, states: list[RunState]) -> list[Rows]:
    from exporter.sql.snapshot import Snapshot  # late: a job with nothing to store needs no DuckDB

    snapshot = Snapshot(lake, map(Chosen, states))
    snapshot.bound_memory()
    kept = {*STORED_VIEWS, *_SHARED}
    snapshot.materialize(name for name in catalog.with_dependencies(STORED_VIEWS, catalog.views()) if name in kept)
    tables = {view: snapshot.db.sql(f"FROM {view}").to_arrow_table() for view in STORED_VIEWS}
    snapshot.db.close()
    return [{view: rows.filter(pc.equal(rows["run"], s.run)) for view, rows in tables.items()} for s in states]


def _plan(basis: str, rows: Rows, attempt: Attempt) -> Entry | None:
    state, storage = attempt.state, attempt.storage
    if stored.basis(state) != basis:
        raise LakeChangedError
    if state.answers.basis == basis:
        return None
    pattern = attempt.begin_writing()

    def write(view: str) -> StoredFile:
        path, data = str(pattern._replace(table=answer_folder(view))), encode(rows[view])
        storage.put(path, data, f"{state.key}.{pattern.number}")
        return StoredFile(path, rows[view].num_rows, len(data), google_crc32c.value(data), blocks=of_blocks(data))

    return Entry(state.run, answers=Answers(basis, dict(zip(rows, map_all(write, rows, storage.threads), strict=True))))
