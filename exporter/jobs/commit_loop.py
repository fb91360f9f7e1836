"""The only path from messages to a lake: write their files, commit, and continue from the log's new state."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

from exporter.base.errors import DamagedFileError, MissingFileError, UsageError
from exporter.families.message import Message
from exporter.jobs.reading import Reading
from exporter.jobs.workers import Workers
from exporter.lake.commit import Attempt, clean_up, fold_if_due, races
from exporter.lake.layout import DataPath
from exporter.lake.records import Entry
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from exporter.sources.names import may_be_trace
from exporter.upkeep.prepare import UPKEEP

if TYPE_CHECKING:
    from exporter.jobs.task import TaskResult
    from exporter.lake.new_ops import NewOps


class WriteOptions(NamedTuple):
    steps_per_partition: int | None = None
    dry_run: bool = False
    replace: bool = False


class Feed(Protocol):
    """Supplies the messages of one run, one commit at a time."""

    run: str

    def has_more(self, state: RunState) -> bool:
        """Take in the run's state, which another job may have changed, and return whether any messages are left."""

    def messages(self) -> Iterable[Message | Reading]:
        """Yield one commit's messages, or files for workers to read. This is called again after a lost race."""

    def entry(self, results: "list[TaskResult]") -> Entry | None:
        """Return what the log should say about the sources, or None if nothing is to be committed."""

    def settle(self, results: "list[TaskResult]") -> None:
        """Mark the last messages as done, so that they are not yielded again."""


def prepare(lake: Lake) -> None:
    prepare_store(lake)
    lake.update_views(UPKEEP)


def prepare_store(lake: Lake) -> None:
    """Prepare the lake, except for views.sql, which `commit_all` writes while it waits for its workers."""
    if not lake.exists and any(map(may_be_trace, lake.all_paths())):
        raise UsageError(f"{lake.label} holds traces, so it cannot become a lake; the lake goes last")
    lake.prepare_store(UPKEEP)


def commit_all(lake: Lake, state: RunState, feed: Feed, options: WriteOptions, workers: Workers) -> RunState:
    """Commit until the feed has no more, and return the run's state."""
    lost = races(feed.run)
    while feed.has_more(state):
        if not options.dry_run:
            prepare_store(lake)
        with Attempt(lake.storage, state) as attempt:
            results, ops = _write_files(lake, attempt, feed, options, workers)
            won = _commit(attempt, feed, results, ops, options)
        state = attempt.state
        if won:
            feed.settle(results)
        else:
            next(lost)
    if not options.dry_run:
        # A task that Dask has begun twice may have left files of its first try.
        state, _ = clean_up(lake.storage, state, always=workers.are_remote)
        fold_if_due(lake.storage, state)
    return state


def _commit(attempt: Attempt, feed: Feed, results: "list[TaskResult]", ops: "NewOps", options: WriteOptions) -> bool:
    try:
        _write_ops(attempt, results, ops, options)
        entry = _entry(attempt, feed, results, options)
    except MissingFileError as error:
        if attempt.was_overtaken():
            return False
        raise DamagedFileError(f"{error.url} is missing; run `steplake repair`") from None
    return entry is None or attempt.commit(entry)


def _write_ops(attempt: Attempt, results: "list[TaskResult]", ops: "NewOps", options: WriteOptions) -> None:
    """Write the run's new ops, and count them in the first result. They take serial 0, as batches start at 1."""
    from exporter.lake.data_file import write_tables  # late: it loads Arrow

    if tables := ops.missing_from(attempt.storage, () if options.replace else attempt.state.files.values()):
        results[0].rows.update({name: rows.num_rows for name, rows in tables.items()})
        if not options.dry_run:
            results[0].files += write_tables(attempt.storage, attempt.begin_writing(), tables)


def _entry(attempt: Attempt, feed: Feed, results: "list[TaskResult]", options: WriteOptions) -> Entry | None:
    from exporter.jobs.superseded import SupersededTraces  # late: it loads Arrow

    state = attempt.state
    superseded = SupersededTraces(attempt, results, [] if options.replace else list(state.files.values()))
    for result in results:
        result.leave_out(superseded.new)
    if not (entry := feed.entry(results)) or options.dry_run:
        return None
    return superseded.left_out_of(_with_files(entry, state, results))


def _write_files(
    lake: Lake, attempt: Attempt, feed: Feed, options: WriteOptions, workers: Workers
) -> "tuple[list[TaskResult], NewOps]":
    from exporter.jobs.batches import BatchWriter  # late: with nothing new, Arrow is never loaded
    from exporter.jobs.task import Task

    def pattern_of(serial: int) -> DataPath | None:
        return None if options.dry_run else attempt.begin_writing()._replace(serial=serial)

    def write_views() -> None:
        if not options.dry_run:
            lake.update_views(UPKEEP)

    known = frozenset(() if options.replace else attempt.state.traces)
    model = Task(attempt.storage, feed.run, known, options.steps_per_partition)
    writer = BatchWriter(model, pattern_of, workers)
    return writer.write(feed.messages(), write_views), writer.ops


def _with_files(entry: Entry, state: RunState, results: "list[TaskResult]") -> Entry:
    return replace(
        entry,
        add=[file for result in results for file in result.files],
        remove=list(state.files) if entry.reset else [],
        traces=[trace_id for result in results for trace_id in result.trace_ids],
    )
