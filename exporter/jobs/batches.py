"""Gather messages into batches, run them on the workers, and keep each trace once."""

import pickle
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from dataclasses import replace

from exporter.base.errors import SteplakeError
from exporter.families.definition import StreamedFamily
from exporter.families.flatten_large import is_large
from exporter.families.message import Message
from exporter.families.registry import FAMILIES
from exporter.jobs.reading import Reading
from exporter.jobs.task import Task, TaskResult, run_task
from exporter.jobs.workers import Workers
from exporter.lake.layout import PIECES, DataPath
from exporter.lake.new_ops import NewOps
from exporter.lake.partition import step_groups

BATCH_BYTES = 24 * 2**20
_STREAMED_WEIGHT = 6
_MESSAGE_OVERHEAD = 512  # so that a batch of tiny messages is bounded too


def weight(message: Message) -> int:
    """Return a message's weighted size. A byte of a streamed family gives several times the rows of other bytes."""
    return (
        len(message.payload) * (_STREAMED_WEIGHT if isinstance(FAMILIES[message.family], StreamedFamily) else 1)
        + _MESSAGE_OVERHEAD
    )


def first_batch(messages: list[Message]) -> list[Message]:
    batcher = Batcher()
    return next((batch for message in messages for batch in batcher.add(message)), messages[:])


class Batcher:
    """Cuts a stream of messages into batches that end between steps where they can."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._bytes = 0

    def add(self, message: Message) -> Iterator[list[Message]]:
        if is_large(message):
            yield from self.flush()
            yield [message]
            return
        size = weight(message)
        same_step = self._messages and message.step is not None and self._messages[-1].step == message.step
        if self._bytes + size > BATCH_BYTES * (2 if same_step else 1):
            yield from self.flush()
        self._messages.append(message)
        self._bytes += size

    def flush(self) -> Iterator[list[Message]]:
        batch, self._messages, self._bytes = self._messages, [], 0
        if batch:
            yield batch


class BatchWriter:
    """Writes the files of one attempt. Each task is a copy of `model`, and `pattern_of` names its files."""

    def __init__(self, model: Task, pattern_of: Callable[[int], DataPath | None], workers: Workers) -> None:
        self._model, self._pattern_of, self._workers = model, pattern_of, workers
        self._added: set[int] = set()
        self.ops = NewOps()
        self._pending: deque[tuple[Task, Future[TaskResult]]] = deque()
        self._open_steps: list[int] = []
        self._serial = 0
        self._results: list[TaskResult] = []

    def write(
        self, work: Iterable[Message | Reading], meanwhile: Callable[[], object] = lambda: None
    ) -> list[TaskResult]:
        """Run the work, and return each task's result. `meanwhile` is called once all tasks are submitted."""
        batcher = Batcher()
        try:
            for item in work:
                if isinstance(item, Reading):
                    self._submit(replace(self._model, reading=pickle.dumps(item)))
                else:
                    self._submit_batches(batcher.add(item))
            self._submit_batches(batcher.flush())
            meanwhile()
            self._collect_down_to(0)
        finally:
            wait([future for _, future in self._pending])  # no file may appear after the attempt has cleaned up
        return self._results

    def _submit_batches(self, batches: Iterable[list[Message]]) -> None:
        workers, per_partition = self._workers, self._model.steps_per_partition
        for batch in batches:
            threads = 1 if workers.are_remote else workers.count
            self._submit(replace(self._model, messages=batch, preceding_steps=self._open_steps, threads=threads))
            if per_partition:
                steps = {message.step for message in batch if message.step is not None}
                self._open_steps = [[], *step_groups(steps, per_partition, self._open_steps)][-1]
            # A large message keeps every core busy, so reading the next meanwhile would only take memory.
            self._collect_down_to(0 if is_large(batch[0]) and not workers.are_remote else workers.capacity)

    def _submit(self, task: Task) -> None:
        self._serial += 1
        task.pattern = self._pattern_of(self._serial)
        self._pending.append((task, self._workers.submit(_run, task)))
        self._collect_down_to(len(self._pending))

    def _collect_down_to(self, most_pending: int) -> None:
        while self._pending and (self._pending[0][1].done() or len(self._pending) > most_pending):
            self._collect()

    def _collect(self) -> None:
        task, future = self._pending[0]
        result = future.result()
        # Workers do not see each other's traces. A duplicate across batches is rare, so its batch is simply redone.
        while repeated := self._added.intersection(result.trace_ids):  # rereading files may give more traces
            task.storage.delete([file.path for file in result.files])
            task = replace(task, known=task.known | repeated)
            result = self._workers.submit(_run, task).result()
        if self._workers.are_remote and result.files and not task.storage.file(result.files[0].path):
            raise SteplakeError("the Dask workers do not share the lake's filesystem; nothing was committed")
        while result.op_kinds:
            self.ops.add(result.op_kinds.pop(0))
        self._pending.popleft()
        self._added.update(result.trace_ids)
        self._results.append(result)


def _run(task: Task) -> TaskResult:
    if not task.reading:
        return run_task(task)
    reading: Reading = pickle.loads(task.reading)
    # A worker that Dask has given up on may still be writing different rows, so each try has its own file names.
    pattern, first, total = task.pattern, secrets.randbelow(PIECES * 9 // 10), TaskResult()

    def pattern_of(serial: int) -> DataPath | None:
        return pattern and pattern.of_piece(first + serial)

    writer = BatchWriter(replace(task, reading=b""), pattern_of, Workers(None, 1))
    for result in writer.write(reading.messages()):
        total.add(result)
    total.op_kinds = writer.ops.tables
    total.outcomes = reading.outcomes(total.refusals)
    return total
