"""The work that a worker does: one batch of messages to Parquet files. Workers never commit."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, count

import pyarrow as pa

from exporter.base.threads import map_all
from exporter.families.copies import Copies
from exporter.families.flatten_large import flatten_batch
from exporter.families.identify import completed_traces
from exporter.families.message import Message
from exporter.jobs.reading import Outcome
from exporter.lake.data_file import write_tables
from exporter.lake.layout import DataPath
from exporter.lake.new_ops import NewOps
from exporter.lake.partition import distinct_steps, step_groups
from exporter.lake.records import DataFile
from exporter.storage.filesystem import Storage

_Written = tuple[dict[str, int], list[DataFile]]  # rows by table, and files


@dataclass
class Task:
    storage: Storage
    run: str
    known: frozenset[int]
    steps_per_partition: int | None
    pattern: DataPath | None = None  # None in a dry run
    messages: list[Message] = field(default_factory=list)
    preceding_steps: list[int] = field(default_factory=list)
    threads: int = 1  # for a message that is a batch by itself
    # A `Reading`, in place of `messages`. It is pickled so that a scheduler need not know the sources' filesystem, and
    # hidden from repr because it holds credentials.
    reading: bytes = field(default=b"", repr=False)


@dataclass
class TaskResult:
    trace_ids: list[int] = field(default_factory=list)
    duplicates: int = 0
    refusals: list[tuple[str, str]] = field(default_factory=list)
    rows: Counter[str] = field(default_factory=Counter)
    steps: set[int] = field(default_factory=set)
    warnings: list[tuple[str, str]] = field(default_factory=list)  # the source, if any, and the warning
    files: list[DataFile] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)  # of the files that the worker read for itself
    copies: Copies = field(default_factory=Copies)
    # Row counts by trace, table and step. Filled only for a batch with a trace that may be superseded.
    shares: Counter[tuple[int, str, int | None]] = field(default_factory=Counter)
    op_kinds: list[pa.Table] = field(default_factory=list)  # the committer writes those that the run lacks

    def add(self, other: "TaskResult") -> None:
        self.trace_ids += other.trace_ids
        self.duplicates += other.duplicates
        self.refusals += other.refusals
        self.rows.update(other.rows)
        self.steps |= other.steps
        self.warnings += other.warnings
        self.files += other.files
        self.copies.add(other.copies)
        self.shares.update(other.shares)

    def leave_out(self, traces: set[int]) -> None:
        """Count these traces as duplicates instead of as exported. The caller must deal with their files."""
        if gone := traces.intersection(self.trace_ids):
            self.trace_ids = [trace_id for trace_id in self.trace_ids if trace_id not in gone]
            self.duplicates += len(gone)
            for (trace_id, table, _), rows in self.shares.items():
                self.rows -= Counter({table: rows * (trace_id in gone)})
            lost = {step for trace_id, _, step in self.shares if trace_id in gone}
            self.steps -= lost - {step for trace_id, _, step in self.shares if trace_id not in gone}


def run_task(task: Task) -> TaskResult:
    flat = flatten_batch(task.run, task.messages, task.known, task.threads)
    steps = distinct_steps(flat.tables) | flat.steps_of_pieces
    groups = step_groups(steps, task.steps_per_partition, task.preceding_steps)
    # A batch of one message may be the only work, so it may use the otherwise idle cores.
    threads = task.threads if len(task.messages) == 1 and not flat.pieces else 1

    serials, ops = count(), NewOps()

    def write(tables: dict[str, pa.Table], pattern: DataPath | None, groups: list[list[int]] | None) -> _Written:
        tables = ops.take_from(tables)
        files = write_tables(task.storage, pattern, tables, groups, threads) if pattern else []
        return {name: table.num_rows for name, table in tables.items()}, files

    def write_piece(piece: Iterable[dict[str, pa.Table]]) -> list[_Written]:
        own_groups = groups if task.steps_per_partition else None
        return [write(tables, task.pattern and task.pattern.of_piece(next(serials)), own_groups) for tables in piece]

    result = TaskResult(flat.trace_ids, flat.duplicates, flat.refusals, Counter(), steps, flat.warnings)
    of_pieces = map_all(write_piece, flat.pieces, task.threads)
    for rows, files in chain([write(flat.tables, task.pattern, groups)], *of_pieces):
        result.rows.update(rows)
        result.files += files
    result.op_kinds = ops.tables
    result.copies = flat.copies
    result.copies.outgrown |= completed_traces(task.run, task.messages, task.known)
    if any(message.is_converted or message.stages for message in task.messages):
        result.shares = _shares(flat.tables, result)
    return result


def _shares(tables: dict[str, pa.Table], result: TaskResult) -> Counter[tuple[int, str, int | None]]:
    shares = Counter[tuple[int, str, int | None]]()
    if len(result.trace_ids) == 1:  # as for a large trace, whose rows are not in `tables`
        shares.update({(result.trace_ids[0], name, None): rows for name, rows in result.rows.items()})
        shares.update({(result.trace_ids[0], "traces", step): 0 for step in result.steps})
    for name, table in tables.items() if len(result.trace_ids) > 1 else ():
        counted = table.group_by(["trace_id", "step"], use_threads=False).aggregate([([], "count_all")])
        shares.update({(row["trace_id"], name, row["step"]): row["count_all"] for row in counted.to_pylist()})
    return shares
