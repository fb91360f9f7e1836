"""Run tasks on a Dask cluster, and give up on one that has lost all its workers."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any

from exporter.base.errors import MissingExtraError, SteplakeError
from exporter.base.notices import notice
from exporter.storage.credentials import redact

_POLL_SECONDS = 0.5


class Cluster(Executor):
    """An executor that fails its tasks after `seconds` without a worker. Dask itself would wait for ever."""

    def __init__(self, client: Any, address: str, seconds: float) -> None:
        self._client, self._address, self._seconds = client, address, seconds
        self._executor = client.get_executor(pure=False)
        self._open: set[Future[Any]] = set()
        self._staffed_at = time.monotonic()
        self._stopped = threading.Event()
        for duty in (self._count_workers, self._watch):  # separate threads: a silent scheduler blocks the first
            threading.Thread(target=duty, daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        ours: Future[Any] = Future()
        self._open.add(ours)
        ours.add_done_callback(self._open.discard)
        try:
            self._executor.submit(function, *arguments, **keywords).add_done_callback(lambda done: _pass_on(done, ours))
        except Exception as error:  # Dask has no single exception type for a lost scheduler
            _fail(ours, SteplakeError(redact(f"the Dask cluster took no task: {error}")))
        return ours

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._stopped.set()

    def _count_workers(self) -> None:
        while not self._stopped.wait(_POLL_SECONDS):
            with suppress(Exception):
                if self._client.nthreads():
                    self._staffed_at = time.monotonic()

    def _watch(self) -> None:
        has_said = False
        while not self._stopped.wait(_POLL_SECONDS):
            waited = time.monotonic() - self._staffed_at
            is_waiting = bool(self._open) and waited > min(10, self._seconds / 2)
            if is_waiting and not has_said:
                notice(f"waiting for workers at {self._address}, for up to {self._seconds:g} s")
            has_said = is_waiting
            for future in list(self._open) if waited > self._seconds else ():
                _fail(
                    future, SteplakeError(f"the Dask cluster at {self._address} had no worker for {self._seconds:g} s")
                )


def _pass_on(done: Future[Any], ours: Future[Any]) -> None:
    from distributed import KilledWorker

    error = CancelledError() if done.cancelled() else done.exception()
    if isinstance(error, KilledWorker):  # one task has killed several workers in turn
        error = MemoryError()
    elif isinstance(error, CancelledError | ImportError):
        error = SteplakeError(f"the Dask cluster did not finish a task: {type(error).__name__}: {error}")
    if error:
        _fail(ours, error)
    else:
        with suppress(InvalidStateError):
            ours.set_result(done.result())


def _fail(future: Future[Any], error: BaseException) -> None:
    with suppress(InvalidStateError):
        future.set_exception(error)


@contextmanager
def join(address: str, seconds: float) -> Iterator[tuple[Cluster, int]]:
    """Yield the cluster, and how many threads its workers have."""
    try:
        from distributed import Client
    except ImportError:
        raise MissingExtraError("--scheduler", "dask") from None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # tasks carry their messages
        try:
            client = Client(address, set_as_default=False, timeout=min(30, seconds))
        except (OSError, ValueError) as error:
            raise SteplakeError(redact(f"no Dask scheduler at {address}: {error}")) from None
        with client, Cluster(client, redact(address), seconds) as cluster:
            cluster.submit(int).result()  # waits for the first worker
            yield cluster, sum(client.nthreads().values())
