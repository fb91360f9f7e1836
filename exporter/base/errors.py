"""Errors whose message is meant for the user."""

from errno import EDQUOT, ENOSPC


class SteplakeError(Exception):
    """Something failed, and the message says what in one line."""


class UsageError(SteplakeError, ValueError):
    """An argument is invalid, whatever the data."""


class MissingExtraError(SteplakeError):
    """An optional dependency is not installed."""

    def __init__(self, needed_by: str, extra: str) -> None:
        super().__init__(needed_by, extra)

    def __str__(self) -> str:
        needed_by, extra = self.args
        return f"{needed_by} needs steplake's `{extra}` extra: pip install 'steplake[{extra}]'"


class StorageError(SteplakeError):
    """A filesystem operation failed. `errno` is the operating system's number for the cause, if known."""

    def __init__(self, url: str, reason: str, errno: int | None = None) -> None:
        super().__init__(url, reason, errno)
        self.url, self.reason, self.errno = url, reason, errno

    def __str__(self) -> str:
        return f"{self.url}: {self.reason}"

    @property
    def is_disk_full(self) -> bool:
        return self.errno in (ENOSPC, EDQUOT)


class MissingFileError(StorageError):
    """A file, folder or bucket is not there."""


class DamagedFileError(SteplakeError):
    """A file of the lake has changed since it was committed."""


class DamagedInputError(SteplakeError):
    """A source looks like a supported input, but does not parse or exceeds a limit."""


class IncompleteInputError(SteplakeError):
    """A source ends in the middle of a record, as it does while being written."""


class NotAnInputError(SteplakeError):
    """A file is not a supported input. It may be a checkpoint or a graph."""


class ForeignTraceError(NotAnInputError):
    """A file is another tool's trace, and the message says what to export instead."""
