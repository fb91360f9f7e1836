"""Where tasks run: in this thread, on a pool of threads, or on a Dask cluster."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from exporter.base.threads import CORES
from exporter.jobs import cluster

Argument = TypeVar("Argument")
Result = TypeVar("Result")


class Workers:
    """Runs tasks, and blocks the submitter while enough are under way, which bounds memory."""

    def __init__(self, executor: Executor | None, count: int, are_remote: bool = False) -> None:
        self.count, self.are_remote = count, are_remote
        self._executor = executor
        self.capacity = count + are_remote  # locally, the batch that the reader holds is enough of a queue
        self._slots = threading.Semaphore(self.capacity)

    def submit(self, function: Callable[[Argument], Result], argument: Argument) -> Future[Result]:
        if self._executor is None:
            done: Future[Result] = Future()
            done.set_result(function(argument))
            return done
        self._slots.acquire()
        future = self._executor.submit(function, argument)
        future.add_done_callback(lambda _: self._slots.release())
        return future


@contextmanager
def start_workers(count: int | None, scheduler: str | None, timeout: float) -> Iterator[Workers]:
    if scheduler:
        with cluster.join(scheduler, timeout) as (executor, threads):
            yield Workers(executor, count or threads, are_remote=True)
        return
    count = count or CORES
    if count == 1:
        yield Workers(None, 1)
        return
    # Threads are enough: the decoder and the Parquet writer release the GIL.
    with ThreadPoolExecutor(count) as pool:
        yield Workers(pool, count)
