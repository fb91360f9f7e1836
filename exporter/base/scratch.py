"""Arrays that may be larger than memory.

A large array is a memory-mapped temporary file, so the kernel can evict its pages. A background thread also releases
the mapped pages whenever the process holds many, so that they do not count as its resident memory.
"""

import mmap
import os
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from exporter.base.errors import StorageError
from exporter.base.loops import BytesOut, IntsOut, LongsOut

IN_MEMORY_BYTES = 4 * 2**20
# Mapped pages are released only when both limits are exceeded. Shared libraries count as mapped pages.
_MOST_RESIDENT_BYTES, _LEAST_MAPPED_BYTES = 440 * 2**20, 160 * 2**20
_PAUSE_SECONDS = 0.005

_mapped: list["weakref.ref[mmap.mmap]"] = []
_lock = threading.Lock()


def flags(count: int) -> BytesOut:
    return _zeros(count)


def ints(count: int, is_sparse: bool = False) -> IntsOut:
    """Return zeroed 32-bit integers. Pass `is_sparse` if few pages will be written; the rest then take no space."""
    return _zeros(4 * count + 4, is_sparse).cast("i")[:count]


def longs(count: int, is_sparse: bool = False) -> LongsOut:
    return _zeros(8 * count + 8, is_sparse).cast("q")[:count]


def _zeros(size: int, is_sparse: bool = False) -> memoryview:
    if size <= IN_MEMORY_BYTES:
        return memoryview(bytearray(size))
    if is_sparse:
        return memoryview(mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS))
    with temporary_files(), tempfile.TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):  # otherwise a full disk would kill the process on a later write
            os.posix_fallocate(file.fileno(), 0, size)
        file.truncate(size)
        return mapped(file)


@contextmanager
def temporary_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = f"a temporary file cannot be written ({error.strerror}); set TMPDIR to a folder with more room"
        raise StorageError(tempfile.tempdir or "TMPDIR", reason, error.errno) from None


def mapped(file: IO[bytes]) -> memoryview:
    """Return the content of a temporary file, which may then be closed."""
    pages = mmap.mmap(file.fileno(), 0)
    pages.madvise(mmap.MADV_SEQUENTIAL)  # the kernel then maps many pages for each fault
    with _lock:
        if not _mapped:
            threading.Thread(target=_keep_handing_back, name="steplake scratch", daemon=True).start()
        _mapped.append(weakref.ref(pages))
    return memoryview(pages)


def _keep_handing_back() -> None:
    while True:
        time.sleep(_PAUSE_SECONDS)
        with _lock:
            _mapped[:] = [one for one in _mapped if one()]
            if not _mapped:
                return
        hand_back()


def hand_back() -> None:
    """Release the mapped pages if the process holds too many.

    Code with random access to a mapped file must call this: each access maps megabytes, faster than the background
    thread releases them.
    """
    with _lock:
        if _holds_too_much():
            for pages in filter(None, (one() for one in _mapped)):
                pages.madvise(mmap.MADV_DONTNEED)


def _holds_too_much() -> bool:
    with suppress(OSError), open("/proc/self/statm", "rb", buffering=0) as sizes:
        resident, of_files = (int(pages) * mmap.PAGESIZE for pages in sizes.read(100).split()[1:3])
        return resident > _MOST_RESIDENT_BYTES and of_files > _LEAST_MAPPED_BYTES
    return False
