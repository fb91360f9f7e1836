"""The work that a worker does: one batch of messages to Parquet files. Workers never commit."""

from collections.abc import Collection
from dataclasses import dataclass, field

from exporter import tables
from exporter.flatten import flatten
from exporter.lake.files import write_file
from exporter.lake.layout import NO_STEP, DataPath, path_key
from exporter.lake.partition import distinct_steps, split, step_groups
from exporter.lake.state import DataFile
from exporter.lake.store import Store
from exporter.message import Message
from exporter.threads import map_all


@dataclass
class Task:
    store: Store
    pattern: DataPath | None  # None in a dry run
    run: str
    messages: list[Message]
    known: Collection[int]
    steps_per_partition: int | None
    preceding_steps: list[int]


@dataclass
class TaskResult:
    trace_ids: list[int]
    duplicates: int
    refusals: list[tuple[str, str]]
    rows: dict[str, int]
    steps: set[int]
    launches_only: bool
    files: list[DataFile] = field(default_factory=list)


def run_task(task: Task) -> TaskResult:
    flat = flatten(task.run, task.messages, task.known)
    steps = distinct_steps(flat.tables)
    rows = {name: table.num_rows for name, table in flat.tables.items()}
    result = TaskResult(flat.trace_ids, flat.duplicates, flat.refusals, rows, steps, flat.launches_only)
    if task.pattern is None:
        return result
    groups = step_groups(steps, task.steps_per_partition, task.preceding_steps)
    step_from = {step: str(group[0]) for group in groups for step in group}
    parts = []
    for name, table in flat.tables.items():
        levels = tables.table(name).partition
        for group, device, part in split(table, step_from, "device" in levels):
            place = task.pattern._replace(
                table=name,
                step_from=(group or NO_STEP) if "step" in levels else None,
                device_key=None if device is None else path_key(device),
            )
            parts.append((place, part))
    result.files = map_all(lambda pair: write_file(task.store, *pair), parts, task.store.storage.threads)
    return result
