"""The work that a worker does: one batch of messages to Parquet files. Workers never commit."""

from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa

from exporter.base.threads import map_all
from exporter.families.flatten_large import flatten_batch
from exporter.families.message import Message
from exporter.families.registry import rule_versions
from exporter.jobs.reading import Outcome
from exporter.lake.data_file import write_tables
from exporter.lake.layout import DataPath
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
    threads: int = 1  # for the pieces of a large message
    # In place of messages. Pickled, so that a scheduler need not know the sources' filesystem; it holds credentials.
    reading: bytes = field(default=b"", repr=False)


@dataclass
class TaskResult:
    trace_ids: list[int] = field(default_factory=list)
    duplicates: int = 0
    refusals: list[tuple[str, str]] = field(default_factory=list)
    rows: Counter[str] = field(default_factory=Counter)
    steps: set[int] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    files: list[DataFile] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)  # of the files that the worker read for itself

    def add(self, other: "TaskResult") -> None:
        self.trace_ids += other.trace_ids
        self.duplicates += other.duplicates
        self.refusals += other.refusals
        self.rows.update(other.rows)
        self.steps |= other.steps
        self.warnings += other.warnings
        self.files += other.files


def run_task(task: Task) -> TaskResult:
    flat = flatten_batch(task.run, task.messages, task.known, task.threads)
    steps = distinct_steps(flat.tables) | flat.steps_of_pieces
    groups = step_groups(steps, task.steps_per_partition, task.preceding_steps)

    def write(tables: dict[str, pa.Table], pattern: DataPath | None, groups: list[list[int]]) -> _Written:
        files = write_tables(task.storage, pattern, tables, groups, rule_versions()) if pattern else []
        return {name: table.num_rows for name, table in tables.items()}, files

    def write_piece(index: int) -> _Written:
        tables = flat.pieces[index]()
        pattern = task.pattern and task.pattern.of_piece(index)
        return write(tables, pattern, groups if task.steps_per_partition else step_groups(distinct_steps(tables), None))

    result = TaskResult(flat.trace_ids, flat.duplicates, flat.refusals, Counter(), steps, flat.warnings)
    of_pieces = map_all(write_piece, range(len(flat.pieces)), task.threads)
    for rows, files in (write(flat.tables, task.pattern, groups), *of_pieces):
        result.rows.update(rows)
        result.files += files
    return result
