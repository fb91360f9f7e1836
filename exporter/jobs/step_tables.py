"""Stream sources as Arrow tables, without a lake."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from exporter.base.errors import SteplakeError, StorageError
from exporter.base.threads import CORES
from exporter.families.copies import Copies
from exporter.families.flatten_large import flatten_batch
from exporter.families.inputs import InputKind
from exporter.families.message import Message
from exporter.families.registry import find_kind
from exporter.jobs.batches import Batcher
from exporter.jobs.inputs import Sources, find_folders
from exporter.jobs.step_sets import by_step_and_device
from exporter.jobs.summary import Summary
from exporter.sources.content import JSON_TRACE
from exporter.sources.discover import Folder
from exporter.sources.reader import Reader, prepared
from exporter.storage.filesystem import Options


@dataclass(frozen=True)
class StepTables:
    """The rows of one step on one device, by table name. Tables without rows are left out.

    Rows that have no device, such as those of `traces`, come in a set whose device is None.
    """

    run: str
    step: int | None
    device: str | None
    tables: dict[str, pa.Table]


def read(
    source: Sources,
    *,
    run: str | None = None,
    kind: str | None = None,
    storage_options: Options | None = None,
) -> Iterator[StepTables]:
    """Yield Arrow tables, one set per step and device, holding only one batch of input at a time.

    If any source fails, SteplakeError is raised after all that could be read has been yielded.
    """
    summary = Summary()
    wanted = find_kind(kind) if kind else None
    known: dict[str, set[int]] = defaultdict(set)
    copies: dict[str, Copies] = defaultdict(Copies)
    with find_folders(source, run, storage_options, summary) as folders:
        for folder in folders:
            for batch in _batches(folder, wanted, summary):
                flat = flatten_batch(folder.run, batch, known[folder.run], CORES)
                if copies[folder.run].converted:  # these were already yielded, so they must not be superseded
                    copies[folder.run].converted = dict.fromkeys(copies[folder.run].converted, ())
                copies[folder.run].add(flat.copies)
                if superseded := copies[folder.run].superseded(flat.trace_ids).intersection(flat.trace_ids):
                    flat = flatten_batch(folder.run, batch, known[folder.run] | superseded, CORES)
                known[folder.run].update(flat.trace_ids, flat.copies.outgrown)
                for url, reason in flat.refusals:
                    summary.add_problem(url, "failed", reason)
                yield from (StepTables(folder.run, *found) for found in by_step_and_device(flat))
    if summary.has_failed:
        raise SteplakeError("\n".join(f"{p['source']}: {p['message']}" for p in summary.problems))


def _batches(folder: Folder, wanted: InputKind | None, summary: Summary) -> Iterator[list[Message]]:
    batcher = Batcher()
    for reader in _converted_last(prepared([Reader(file, None, wanted) for file in folder.files])):
        try:
            for messages in reader.messages():
                for message in messages:
                    yield from batcher.add(message)
        except StorageError as error:
            summary.add_problem(reader.file.url, "failed", error.reason)
        if (record := reader.record()).status == "failed":
            summary.add_problem(reader.file.url, "failed", record.message)
    yield from batcher.flush()


def _converted_last(readers: Iterator[Reader]) -> Iterator[Reader]:
    """Yield the readers of JSON traces last, since a trace that has been yielded cannot be superseded by its proto."""
    later = []
    for reader in readers:
        if reader.record().container == JSON_TRACE:
            reader.file.release()
            later.append(reader)
        else:
            yield reader
    yield from later
