"""Errors whose message is meant for the user."""


class SteplakeError(Exception):
    """Something failed, and the message says what in one line."""


class UsageError(SteplakeError, ValueError):
    """An argument makes no sense, whatever the data."""


class StorageError(SteplakeError):
    """A filesystem refused or failed."""


class MissingFileError(StorageError):
    """A file, folder or bucket is not there."""


class DamagedInputError(SteplakeError):
    """A source promises an input and does not parse, or is past a limit."""


class IncompleteInputError(SteplakeError):
    """A source ends in the middle of a record, as it does while being written."""


class NotAnInputError(SteplakeError):
    """A file is something else, such as a checkpoint or a graph."""
