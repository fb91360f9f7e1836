"""What a Writer has been given and has not committed yet, and the thread that commits it."""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable

from exporter.base import units
from exporter.base.errors import SteplakeError
from exporter.base.notices import notice
from exporter.families.message import Message
from exporter.jobs import batches

MOST_BYTES = 256 * 2**20
_LONGEST_HEALTHY_COMMIT = 10  # seconds; a full outbox waits for a commit only until it has taken that long
_FIRST_PAUSE, _LONGEST_PAUSE = 1, 60


class Outbox:
    """Safe across threads. Its own thread lives only while something is waiting."""

    def __init__(self, name: str, commit: Callable[[list[Message]], None], flush_seconds: float) -> None:
        self._name, self._commit, self._flush_seconds = name, commit, flush_seconds
        self._committed_at = time.monotonic()
        self.clear()
        _OUTBOXES.add(self)

    def clear(self) -> None:
        self._changed = threading.Condition()  # guards all below
        self._committing = threading.Lock()
        self._waiting: list[Message] = []
        self._bytes = self._done = 0
        self._has_thread = False
        self._began_at: float | None = None  # of the commit in hand
        self._failure: Exception | None = None  # of the last one
        self._pause = 0.0

    def add(self, message: Message) -> None:
        size = batches.weight(message)
        with self._changed:
            while self._waiting and self._bytes + size > MOST_BYTES:
                self._wait_for_room()
            was_due = self._waiting and self._bytes >= batches.BATCH_BYTES
            self._waiting.append(message)
            self._bytes += size
            if not self._has_thread:
                threading.Thread(target=self._work, name="steplake-writer", daemon=True).start()
                self._has_thread = True
            elif not was_due and self._bytes >= batches.BATCH_BYTES:
                self._changed.notify_all()

    def _wait_for_room(self) -> None:
        """A caller that merely outruns a healthy store is slowed down, and loses nothing."""
        taken = time.monotonic() - self._began_at if self._began_at else 0
        if self._failure or taken >= _LONGEST_HEALTHY_COMMIT:
            cause = self._failure or "the store does not answer"
            raise SteplakeError(f"{self._name}: not added, since {units.size(self._bytes)} are still waiting: {cause}")
        if self._began_at is None:
            self._committed_at = -float("inf")  # due at once
            self._changed.notify_all()
        self._changed.wait(_LONGEST_HEALTHY_COMMIT - taken)

    def flush(self) -> None:
        """Commit all that was added before this call, on the caller's thread."""
        with self._changed:
            goal = self._done + len(self._waiting)
        while self._done < goal:
            self._commit_some()

    def _commit_some(self) -> None:
        with self._committing:
            with self._changed:
                batch = batches.first_batch(self._waiting)
                self._began_at = time.monotonic()
            failure, taken = None, 0
            try:
                self._commit(batch)
                taken = len(batch)
            except Exception as error:
                failure = error
                raise
            finally:
                with self._changed:
                    del self._waiting[:taken]
                    self._bytes -= sum(map(batches.weight, batch[:taken]))
                    self._done += taken
                    self._began_at, self._failure, self._committed_at = None, failure, time.monotonic()
                    self._pause = min(max(_FIRST_PAUSE, 2 * self._pause), _LONGEST_PAUSE) if failure else 0
                    self._changed.notify_all()

    def _work(self) -> None:
        while self._wait_until_due():
            was_failing = self._failure is not None
            try:
                self._commit_some()
            except Exception as error:
                if not was_failing:
                    notice(f"{self._name}: a commit failed, and will be tried again: {error}")

    def _wait_until_due(self) -> bool:
        with self._changed:
            while self._waiting:
                is_full = self._bytes >= batches.BATCH_BYTES
                left = self._committed_at + (self._pause or (0 if is_full else self._flush_seconds)) - time.monotonic()
                if not left > 0:
                    return True
                self._changed.wait(min(left, threading.TIMEOUT_MAX))
            self._has_thread = False
            return False

    def flush_at_exit(self) -> None:
        try:
            self.flush()
        except Exception as error:
            notice(f"{self._name}: lost {units.counted(len(self._waiting), 'message')} at exit: {error}")
            _OUTBOXES.discard(self)


_OUTBOXES: weakref.WeakSet[Outbox] = weakref.WeakSet()  # one with work to do is kept alive by its thread


def _flush_all() -> None:
    for outbox in list(_OUTBOXES):
        outbox.flush_at_exit()


def _leave_to_parent() -> None:
    for outbox in list(_OUTBOXES):
        outbox.clear()


# Thread pools, which the stores need, refuse work by the time that `atexit` runs, and the children of
# multiprocessing skip it. It still serves for what other threads add after the main one has ended.
threading._register_atexit(_flush_all)  # type: ignore[attr-defined]
atexit.register(_flush_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
