"""Gather messages into batches, run them on the workers, and keep each trace once."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from dataclasses import replace
from types import TracebackType

from exporter.base.errors import SteplakeError
from exporter.families.flatten_large import is_large
from exporter.families.message import Message
from exporter.jobs.task import Task, TaskResult, run_task
from exporter.jobs.workers import Workers
from exporter.lake.commit import Attempt
from exporter.lake.partition import step_groups

BATCH_BYTES = 24 * 2**20
_MESSAGE_OVERHEAD = 512  # so that a batch of tiny messages is bounded too


def weight(message: Message) -> int:
    return len(message.payload) + _MESSAGE_OVERHEAD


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
    """Writes the files of one attempt."""

    def __init__(
        self,
        attempt: Attempt,
        run: str,
        known: set[int],
        workers: Workers,
        per_partition: int | None,
        dry_run: bool,
    ) -> None:
        self._attempt, self._run, self._workers, self._dry_run = attempt, run, workers, dry_run
        self._per_partition = per_partition
        self._known = frozenset(known)
        self._added: set[int] = set()
        self._batcher = Batcher()
        self._pending: deque[tuple[Task, Future[TaskResult]]] = deque()
        self._open_steps: list[int] = []
        self._serial = 0
        self._results: list[TaskResult] = []

    def __enter__(self) -> "BatchWriter":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        wait([future for _, future in self._pending])  # no file may appear after the attempt has cleaned up

    def add(self, message: Message) -> None:
        for batch in self._batcher.add(message):
            self._submit(batch)

    def finish(self) -> list[TaskResult]:
        for batch in self._batcher.flush():
            self._submit(batch)
        while self._pending:
            self._collect()
        return self._results

    def _submit(self, batch: list[Message]) -> None:
        self._serial += 1
        pattern = None if self._dry_run else self._attempt.begin_writing()._replace(serial=self._serial)
        workers, storage = self._workers, self._attempt.storage
        threads = 1 if workers.are_remote else workers.count
        task = Task(storage, pattern, self._run, batch, self._known, self._per_partition, self._open_steps, threads)
        if self._per_partition:
            steps = {message.step for message in batch if message.step is not None}
            self._open_steps = [[], *step_groups(steps, self._per_partition, self._open_steps)][-1]
        self._pending.append((task, workers.submit(run_task, task)))
        # A large message keeps every core busy, so reading the next meanwhile would only take memory.
        most_pending = 0 if is_large(batch[0]) and not workers.are_remote else workers.capacity
        while self._pending and (self._pending[0][1].done() or len(self._pending) > most_pending):
            self._collect()

    def _collect(self) -> None:
        task, future = self._pending[0]
        result = future.result()
        # Workers do not see each other's traces. A repeat across batches is rare, so that batch is done again.
        if repeated := self._added.intersection(result.trace_ids):
            self._attempt.storage.delete([file.path for file in result.files])
            result = self._workers.submit(run_task, replace(task, known=self._known | repeated)).result()
        if self._workers.are_remote and result.files and not self._attempt.storage.file(result.files[0].path):
            raise SteplakeError("the Dask workers do not share the lake's filesystem; nothing was committed")
        self._pending.popleft()
        self._added.update(result.trace_ids)
        self._results.append(result)
