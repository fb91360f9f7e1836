"""Run slow calls on threads, with results in order and bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import current_thread, main_thread
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

IO_THREADS = 32
# Threads for CPU-bound work. One reader cannot keep more than 8 busy.
CORES = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def look_ahead(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    weight: Callable[[Item], int] = lambda _: 0,
    budget: int = 0,
) -> Generator[Result, None, None]:
    """Like `map`, with up to `threads` calls, of at most `budget` in total weight, ahead of the consumer."""
    if threads <= 1:
        yield from map(function, items)
        return
    pending: deque[tuple[Future[Result], int]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            while pending and (len(pending) >= threads or sum(w for _, w in pending) + weight(item) > budget):
                yield pending.popleft()[0].result()
            pending.append((pool.submit(function, item), weight(item)))
        while pending:
            yield pending.popleft()[0].result()


def map_all(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """Like `map`, on threads. Unlike `look_ahead`, one slow call does not hold up those after it."""
    items = list(items)
    if min(threads, len(items)) <= 1 or not main_thread().is_alive():  # pools refuse work during shutdown
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def interruptibly(call: Callable[[], Result], stop: Callable[[], object]) -> Result:
    """Run a call that may ignore Ctrl-C on another thread, so that the main thread can interrupt it with `stop`."""
    if current_thread() is not main_thread() or not main_thread().is_alive():
        return call()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(call)
        try:
            return future.result()
        finally:
            while not future.done():
                stop()
                wait([future], 0.05)
