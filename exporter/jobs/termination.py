"""Delay SIGTERM while there is something to commit, and then pass it on to its usual handler.

A Python handler would not do. Only the main thread may set one, it never runs while that thread hangs in a collective,
it cannot pass the signal on to a C handler such as JAX's, and other handlers would find it and call it. So the handler
is faulthandler's, which writes to a pipe at once, and `signal.getsignal` still returns the user's handler.

The user's SIGTERM handler runs after the commit. If that handler is set after the `Writer` is made, this holds from the
next `add`, or after a fifth of a second.
"""

import ctypes
import faulthandler
import os
import select
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

_SIGACTION_BYTES = 256  # more than any platform's struct, which begins with the handler's address
_SECONDS_BEFORE_OTHER_HANDLERS = 10  # other handlers may save a training checkpoint, which matters more
_POLL_SECONDS = 0.2
_DUMP_SECONDS = 0.02  # faulthandler writes a traceback in many pieces, which are all one signal


class SigtermGuard:
    """Calls `flush` on SIGTERM, with the most seconds to wait or None for no limit, and then passes the signal on."""

    def __init__(self, flush: Callable[[float | None], None], has_work: Callable[[], bool]) -> None:
        self._flush, self._has_work = flush, has_work
        self._lock = threading.RLock()
        self._ours = b""  # the action that writes to the pipe, once there is one
        self._others: deque[bytes] = deque(maxlen=8)  # the actions that ours replaced; C code may put ours back
        if hasattr(os, "register_at_fork"):
            self._forking = threading.local()
            os.register_at_fork(before=self._block, after_in_parent=self._unblock, after_in_child=self._leave_to_parent)

    def arm(self) -> None:
        """Install our handler in front of the current one. After a SIGTERM, wait until the signal is passed on."""
        if os.name != "posix":
            return
        with self._lock:
            if not self._ours:
                self._start()
            if _address(_swap(None)) not in (_address(self._ours), signal.SIG_IGN):
                self._others.append(_swap(self._ours))

    def _start(self) -> None:
        reading, writing = os.pipe()
        for end in (reading, writing):
            os.set_blocking(end, False)
        faulthandler.unregister(signal.SIGTERM)  # faulthandler has only one registration for each signal
        before = _swap(None)
        faulthandler.register(signal.SIGTERM, writing, all_threads=False)
        self._ours = _swap(before)
        threading.Thread(target=self._watch, args=[reading], name="steplake-sigterm", daemon=True).start()

    def _disarm(self) -> None:
        if self._others and _address(_swap(None)) == _address(self._ours):
            _swap(self._others.pop())

    def _watch(self, reading: int) -> None:
        signals = select.poll()
        signals.register(reading, select.POLLIN)
        while True:
            has_come = bool(signals.poll(_POLL_SECONDS * 1000))
            with self._lock:
                if has_come:
                    self._pass_on(reading)
                elif self._has_work():
                    self.arm()
                else:
                    self._disarm()

    def _pass_on(self, reading: int) -> None:
        is_fatal = bool(self._others) and _address(self._others[-1]) == signal.SIG_DFL
        self._flush(None if is_fatal else _SECONDS_BEFORE_OTHER_HANDLERS)
        self._disarm()
        time.sleep(_DUMP_SECONDS)
        with suppress(BlockingIOError):
            os.read(reading, 2**20)
        os.kill(os.getpid(), signal.SIGTERM)

    def _block(self) -> None:
        """Block SIGTERM during a fork: until the child stops using the pipe, a SIGTERM to it would end the parent."""
        self._forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def _unblock(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._forking.mask)

    def _leave_to_parent(self) -> None:
        if self._ours:
            self._disarm()
            current = _swap(None)
            faulthandler.unregister(signal.SIGTERM)
            _swap(current)
        self._lock, self._ours = threading.RLock(), b""
        self._unblock()


def _swap(action: bytes | None) -> bytes:
    """Set the action for SIGTERM, if one is given, and return the previous action."""
    before = ctypes.create_string_buffer(_SIGACTION_BYTES)
    ctypes.pythonapi.sigaction(int(signal.SIGTERM), action, before)
    return before.raw


def _address(action: bytes) -> int:
    return ctypes.c_size_t.from_buffer_copy(action).value
