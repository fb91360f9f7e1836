"""Run a function when SIGTERM arrives, and then let the signal do what it would have done."""

import ctypes
import faulthandler
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import cast

_SIGACTION_BYTES = 256  # more than any platform's struct, which is only saved and put back
_SECONDS_BEFORE_OTHER_HANDLERS = 10  # those may save a checkpoint, which matters more

Flush = Callable[[float | None], None]  # takes the most seconds to wait


class _Handler:
    """Stands in front of the handler before it. That may be one of C code, such as JAX's, which Python cannot see."""

    def __init__(self, flush: Flush) -> None:
        self._flush, self.previous = flush, signal.getsignal(signal.SIGTERM)
        self._sigaction = ctypes.CDLL(None).sigaction
        self._native = self._swap(None)
        self.is_fatal = not ctypes.c_void_p.from_buffer(self._native).value  # SIG_DFL is a null pointer

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.flush()
        if callable(self.previous):
            self.previous(number, frame)
        # If a later handler has called this one, it would have found none here to call.
        elif cast(object, signal.getsignal(number)) is self:
            self.raise_again()

    def flush(self) -> None:
        self._flush(None if self.is_fatal else _SECONDS_BEFORE_OTHER_HANDLERS)

    def raise_again(self) -> None:
        ours = self._swap(self._native)
        signal.raise_signal(signal.SIGTERM)
        self._swap(ours)

    def remove(self) -> None:
        signal.signal(signal.SIGTERM, self.previous or signal.SIG_DFL)
        self._swap(self._native)

    def _swap(self, action: "ctypes.Array[ctypes.c_char] | None") -> "ctypes.Array[ctypes.c_char]":
        before = ctypes.create_string_buffer(_SIGACTION_BYTES)
        self._sigaction(int(signal.SIGTERM), action, before)
        return before


class _Watcher:
    """Python runs a handler only once the main thread is back from C, which a hung collective never is."""

    def __init__(self, flush: Flush) -> None:
        self._flush = flush
        self._reading, self._writing = os.pipe()
        os.set_blocking(self._writing, False)
        if (other := signal.set_wakeup_fd(self._writing, warn_on_full_buffer=False)) != -1:
            signal.set_wakeup_fd(other)  # an event loop's, which keeps the main thread in Python
        else:
            threading.Thread(target=self._watch, name="steplake-sigterm", daemon=True).start()

    def _watch(self) -> None:
        with suppress(OSError):
            while numbers := os.read(self._reading, 64):
                if signal.SIGTERM in numbers:
                    handler = signal.getsignal(signal.SIGTERM)
                    self._flush(None)
                    if isinstance(handler, _Handler) and handler.is_fatal:
                        handler.raise_again()

    def close(self) -> None:
        if (current := signal.set_wakeup_fd(-1)) != self._writing:
            signal.set_wakeup_fd(current)
        os.close(self._reading)
        os.close(self._writing)


class _ThreadWatcher:
    """Python lets only the main thread set a handler, but any may have a traceback written to a pipe at a signal."""

    def __init__(self, flush: Flush) -> None:
        self._handler = _Handler(flush)
        self._reading, self._writing = os.pipe()
        os.set_blocking(self._writing, False)
        faulthandler.register(signal.SIGTERM, self._writing, all_threads=False)
        threading.Thread(target=self._watch, name="steplake-sigterm", daemon=True).start()

    def _watch(self) -> None:
        os.read(self._reading, 1)
        self._handler.flush()
        faulthandler.unregister(signal.SIGTERM)  # which puts back what was there before
        os.kill(os.getpid(), signal.SIGTERM)

    def close(self) -> None:
        if signal.getsignal(signal.SIGTERM) is self._handler.previous:  # or a later handler has replaced it
            faulthandler.unregister(signal.SIGTERM)


_WATCHERS: list[_Watcher | _ThreadWatcher] = []  # at most one of each
_FORKING = threading.local()


def flush_on_sigterm(flush: Flush) -> None:
    """Cheap to call again. On the main thread, that covers a handler which was set since."""
    current = signal.getsignal(signal.SIGTERM)
    if isinstance(current, _Handler) or current is signal.SIG_IGN or os.name != "posix":
        return
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _Handler(flush))
        if not any(isinstance(watcher, _Watcher) for watcher in _WATCHERS):
            _WATCHERS.append(_Watcher(flush))
    elif not _WATCHERS:
        _WATCHERS.append(_ThreadWatcher(flush))


def _before_fork() -> None:
    """Until a child has let go of the pipe, its SIGTERM would end the parent."""
    _FORKING.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _FORKING.mask)


def _in_child() -> None:
    if isinstance(handler := signal.getsignal(signal.SIGTERM), _Handler):
        handler.remove()
    while _WATCHERS:
        _WATCHERS.pop().close()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
