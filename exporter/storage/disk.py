"""What fsspec does not do well enough on a local disk: walking folders, and writing files whole."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import BinaryIO, NamedTuple, TypeVar

Result = TypeVar("Result")

UNREADABLE = "unreadable"  # the version given to a path that could not be examined; reading the path will say why


class Staged(NamedTuple):
    staged: str
    path: str
    data: bytes


def walk(top: str) -> Iterator[tuple[str, int, str]]:
    """Yield each file's path, size and version. Links are followed last, so that a folder keeps its real name."""
    seen: set[str] = set()
    links: list[tuple[str, str]] = []

    def below(folder: str, real: str) -> Iterator[tuple[str, int, str]]:
        if real in seen:
            return
        seen.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
        except OSError as error:
            if folder == top:
                raise
            entries = []
            if not isinstance(error, FileNotFoundError):
                yield folder, 1, UNREADABLE
        for entry in entries:
            try:
                if entry.is_dir(follow_symlinks=False):
                    yield from below(entry.path, os.path.join(real, entry.name))
                elif entry.is_dir():
                    links.append((entry.path, os.path.realpath(entry.path)))
                elif entry.is_file():
                    yield entry.path, entry.stat().st_size, str(entry.stat().st_mtime)
            except FileNotFoundError:
                continue  # deleted since it was listed
            except OSError:
                yield entry.path, 1, UNREADABLE

    yield from below(top, os.path.realpath(top))
    while links:
        found = sorted(links, key=lambda link: (os.path.basename(link[0]) != os.path.basename(link[1]), link[0]))
        links.clear()
        for link in found:
            yield from below(*link)


def without_alias(folder: str) -> str:
    """Return the real name of a link such as `latest`, which points at a folder beside or below it."""
    parent, name = os.path.split(folder)
    real, real_parent = os.path.realpath(folder), os.path.realpath(parent)
    is_alias = name and real_parent != os.sep and real.startswith(real_parent + os.sep) and os.path.isdir(real)
    return os.path.join(parent, os.path.relpath(real, real_parent)) if is_alias else folder


def publish(staged: str, path: str, data: bytes, exclusive: bool) -> None:
    """Write a file atomically: write it at `staged`, sync it, then move it to `path`."""
    publish_all([Staged(staged, path, data)], _link if exclusive else os.replace)
    if exclusive and os.name == "posix":
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def publish_all(files: list[Staged], move: Callable[[str, str], None] = os.replace) -> None:
    waiting = files[:]
    try:
        for attempts_left in (2, 1, 0):
            try:
                _write_and_sync(waiting)
                while waiting:
                    file = waiting[0]
                    _in_folder(file.path, partial(move, file.staged))
                    del waiting[0]
                return
            except FileNotFoundError:  # another job has just deleted a staged file, or the empty folder
                if not attempts_left:
                    raise
    finally:
        for file in waiting:
            with suppress(FileNotFoundError):
                os.unlink(file.staged)


def _write_and_sync(files: list[Staged]) -> None:
    """Write all the files before syncing any, which takes a third of the time of syncing each in turn."""
    with ExitStack() as stack:
        handles = [stack.enter_context(_in_folder(file.staged, _new_file)) for file in files]
        for handle, file in zip(handles, files, strict=True):
            handle.write(file.data)
            handle.flush()
            if len(files) > 1 and hasattr(os, "posix_fadvise"):
                os.posix_fadvise(handle.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)  # starts writing to disk
        for handle in handles:
            os.fsync(handle.fileno())


def _new_file(path: str) -> BinaryIO:
    return open(path, "wb")


def _in_folder(path: str, create: Callable[[str], Result]) -> Result:
    try:
        return create(path)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return create(path)


def _link(staged: str, path: str) -> None:
    try:
        os.link(staged, path)
    except PermissionError as error:
        if error.errno == errno.EPERM:  # how Linux says that a filesystem has no hard links
            raise OSError(errno.ENOTSUP, "the filesystem has no hard links") from None
        raise
    with suppress(FileNotFoundError):
        os.unlink(staged)
