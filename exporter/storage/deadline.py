"""Give up on a store that does not answer, and say meanwhile what is being waited for."""

import errno
import math
import os
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from exporter.base.errors import StorageError, UsageError
from exporter.base.notices import notice

Result = TypeVar("Result")

OPTION = "steplake_timeout"  # travels with the storage options, so that Dask workers get it too
VARIABLE = "STEPLAKE_TIMEOUT"
DEFAULT_SECONDS = 120
_SECONDS_BETWEEN_NOTICES = 10


def with_timeout(options: Mapping[str, Any] | None, seconds: float | None) -> dict[str, Any]:
    return {**(options or {}), **({} if seconds is None else {OPTION: seconds_allowed(seconds)})}


def seconds_allowed(given: float | None) -> float:
    try:
        seconds = float(os.environ.get(VARIABLE) or DEFAULT_SECONDS if given is None else given)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise UsageError(f"{VARIABLE if given is None else 'timeout'} must be a number of seconds, above 0")
    return seconds


class Deadline:
    """A time limit for requests. Each runs on a thread that can be abandoned, since no backend can cancel one."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._answered_at = self._noticed_at = self._silent_until = -math.inf

    @property
    def is_overdue(self) -> bool:
        """Whether a request has long been waited for, and none has been answered since."""
        return self._answered_at < self._noticed_at

    def run(self, request: Callable[[], Result], url: str, patience: int = 1) -> Result:
        started = time.monotonic()
        if started < self._silent_until:  # fail at once, or a thousand files would each wait for the timeout
            raise self._silence(url, self.seconds)
        answer: Future[Result] = Future()

        def ask() -> None:
            try:
                answer.set_result(request())
            except BaseException as error:
                answer.set_exception(error)

        threading.Thread(target=ask, daemon=True).start()
        allowed = self.seconds * patience
        pause = min(_SECONDS_BETWEEN_NOTICES, self.seconds / 2)
        while wait([answer], max(0, min(pause, started + allowed - time.monotonic()))).not_done:
            now = time.monotonic()
            if now >= started + allowed:
                if self._answered_at < started:
                    self._silent_until = now + self.seconds
                raise self._silence(url, allowed)
            if now >= self._noticed_at + _SECONDS_BETWEEN_NOTICES:
                self._noticed_at = now
                notice(f"waiting for {url}: no answer for {now - started:.0f} s, of {allowed:g} s allowed")
        self._answered_at = time.monotonic()
        return answer.result()

    def _silence(self, url: str, seconds: float) -> StorageError:
        reason = f"the store gave no answer in {seconds:g} s; if it is only slow, raise the timeout ({VARIABLE})"
        return StorageError(url, reason, errno.ETIMEDOUT)
