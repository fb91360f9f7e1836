"""A Writer's queue of uncommitted messages, and the thread that commits them."""

import atexit
import math
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from exporter.base import units
from exporter.base.errors import SteplakeError
from exporter.base.notices import notice
from exporter.families.message import Message
from exporter.jobs import batches
from exporter.jobs.termination import SigtermGuard

MOST_BYTES = 256 * 2**20
_FIRST_PAUSE, _LONGEST_PAUSE = 1, 60  # seconds
_POLL_SECONDS = 0.1


class Outbox:
    """A queue that is safe to use from any thread and in a signal handler, since only its own thread commits.

    That thread lives only while messages are waiting.
    """

    def __init__(
        self, name: str, commit: Callable[[list[Message]], None], is_silent: Callable[[], bool], flush_seconds: float
    ) -> None:
        self._name, self._commit, self._is_silent, self._flush_seconds = name, commit, is_silent, flush_seconds
        self._ended_at = time.monotonic()  # when the last commit ended
        self.clear()
        _OUTBOXES.add(self)

    @property
    def has_work(self) -> bool:
        return bool(self._waiting)

    def clear(self) -> None:
        self._changed = threading.Condition()  # guards all below
        self._waiting: list[Message] = []
        self._bytes = 0
        self._done = self._urgent = 0  # counts of messages: committed, and to be committed without delay
        self._begun = self._ended = 0  # counts of commits
        self._has_thread = False
        self._failure: Exception | None = None  # of the last commit
        self._pause = 0.0

    def add(self, message: Message) -> None:
        size = batches.weight(message)
        with self._changed:
            # A caller that is merely faster than a healthy store is slowed down, and loses nothing.
            while self._waiting and self._bytes + size > MOST_BYTES:
                if cause := self._failure or (self._is_silent() and "the store does not answer"):
                    raise SteplakeError(
                        f"{self._name}: not added, since {units.size(self._bytes)} are waiting: {cause}"
                    )
                self._hurry(self._done + 1)
                self._changed.wait(_POLL_SECONDS)
            self._waiting.append(message)
            self._bytes += size
            if not self._has_thread or self._bytes - size < batches.BATCH_BYTES <= self._bytes:
                self._wake()
        _SIGTERM.arm()  # last, so that `add` never returns while a SIGTERM would lose its message
        if _LAST_FLUSH.is_set():  # called from an exit handler that runs after ours
            self.flush_at_exit()

    def flush(self, until: float = math.inf) -> None:
        """Wait until all that was added before this call is committed, or a commit begun since then has failed."""
        with self._changed:
            goal, begun = self._done + len(self._waiting), self._begun
            while self._done < goal and time.monotonic() < until:
                if self._failure and self._ended > begun:
                    raise self._failure
                self._hurry(goal)
                self._changed.wait(None if until == math.inf else until - time.monotonic())

    def _hurry(self, goal: int) -> None:
        if goal > self._urgent:
            self._urgent = goal
            self._wake()

    def _wake(self) -> None:
        if not self._has_thread:
            threading.Thread(target=self._work, name="steplake-writer", daemon=True).start()
        self._changed.notify_all()

    def _work(self) -> None:
        with self._changed:  # a signal handler may have started a second thread
            if self._has_thread:
                return
            self._has_thread = True
        while batch := self._next_batch():
            failure = None
            try:
                self._commit(batch)
            except Exception as error:
                failure = error
            if failure and not self._failure and self._urgent <= self._done:  # otherwise `flush` raises it
                notice(f"{self._name}: a commit failed, and will be tried again: {failure}")
            with self._changed:
                if failure:
                    self._urgent, self._pause = 0, min(max(_FIRST_PAUSE, 2 * self._pause), _LONGEST_PAUSE)
                else:
                    del self._waiting[: len(batch)]
                    self._bytes -= sum(map(batches.weight, batch))
                    self._done, self._pause = self._done + len(batch), 0
                self._ended, self._ended_at, self._failure = self._begun, time.monotonic(), failure
                self._changed.notify_all()

    def _next_batch(self) -> list[Message]:
        """Wait until a commit is due and return its messages, or [] if none are waiting."""
        with self._changed:
            while self._waiting:
                delay = self._pause or (0 if self._bytes >= batches.BATCH_BYTES else self._flush_seconds)
                left = self._ended_at + delay - time.monotonic()
                if self._urgent > self._done or not left > 0:
                    self._begun += 1
                    return batches.first_batch(self._waiting)
                self._changed.wait(min(left, threading.TIMEOUT_MAX))
            self._has_thread = False
            return []

    def flush_at_signal(self, until: float) -> None:
        """Flush, and commit all later messages at once: a process that survives SIGTERM may be killed at any time."""
        self._flush_seconds = 0
        try:
            self.flush(until)
        except Exception as error:
            notice(f"{self._name}: {units.counted(len(self._waiting), 'message')} not committed at SIGTERM: {error}")

    def flush_at_exit(self) -> None:
        try:
            self.flush()
        except Exception as error:
            notice(f"{self._name}: lost {units.counted(len(self._waiting), 'message')} at exit: {error}")
            _OUTBOXES.discard(self)


_LAST_FLUSH = threading.Event()
_OUTBOXES: weakref.WeakSet[Outbox] = weakref.WeakSet()  # one with work to do is kept alive by its thread


def _outboxes() -> list[Outbox]:
    while True:
        with suppress(RuntimeError):  # another thread has just added one
            return list(_OUTBOXES)


def _flush_all() -> None:
    for outbox in _outboxes():
        outbox.flush_at_exit()


class _InlineExecutor(ThreadPoolExecutor):
    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        done: Future[Any] = Future()
        try:
            done.set_result(function(*arguments, **keywords))
        except Exception as error:
            done.set_exception(error)
        return done


def _when_the_main_thread_ends() -> None:
    """Flush every outbox, and make fsspec's event loop run its executor's calls inline.

    Other threads may go on adding, and s3fs and gcsfs look up host names on a pool that is about to refuse work.
    """
    _flush_all()
    if "fsspec.asyn" in sys.modules:
        sys.modules["fsspec.asyn"].get_loop().set_default_executor(_InlineExecutor())


def _flush_at_signal(seconds: float | None) -> None:
    until = math.inf if seconds is None else time.monotonic() + seconds
    for outbox in _outboxes():
        outbox.flush_at_signal(until)


def _leave_to_parent() -> None:
    for outbox in _outboxes():
        outbox.clear()


_SIGTERM = SigtermGuard(_flush_at_signal, lambda: any(outbox.has_work for outbox in _outboxes()))

# `atexit` is not enough: the thread pools that stores need refuse work by then, and multiprocessing's children skip it.
# Python has no public hook that runs before the pools close, so a private one is used. `atexit` still flushes what
# other threads add after the main thread has ended.
with suppress(RuntimeError):  # the main thread has ended already
    threading._register_atexit(_when_the_main_thread_ends)  # type: ignore[attr-defined]
atexit.register(_LAST_FLUSH.set)
atexit.register(_flush_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
