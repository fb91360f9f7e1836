"""Interpret the exceptions of fsspec's backends, each of which has types of its own."""

import errno
import io
from collections.abc import Iterable
from http import HTTPStatus

from exporter.base.errors import MissingFileError, StorageError
from exporter.storage.credentials import redact


def may_pass(error: Exception) -> bool:
    """Return whether an error is worth a retry.

    s3fs and gcsfs retry most errors themselves, but not S3's 409 for two conditional writes at once.
    """
    is_conflict = _s3_code(error) in ("ConditionalRequestConflict", "OperationAborted", "409")
    return is_conflict or isinstance(error, ConnectionError | TimeoutError)


def storage_error(url: str, error: Exception, secrets: Iterable[str]) -> StorageError:
    """Convert a backend's exception to a one-line StorageError without the secrets."""
    cause = error.__cause__
    # fsspec reports any failure of an HTTP server as a missing file.
    is_http = url.startswith(("http://", "https://")) and isinstance(error, FileNotFoundError)
    if is_http and isinstance(cause, Exception) and getattr(cause, "status", None) != HTTPStatus.NOT_FOUND:
        error = cause
    kind = MissingFileError if isinstance(error, FileNotFoundError) else StorageError
    return kind(url, describe(error, secrets), _errno(error))


def describe(error: Exception, secrets: Iterable[str]) -> str:
    text = str(getattr(error, "strerror", None) or error) or type(error).__name__
    if isinstance(error, FileNotFoundError):
        text = "no such file, folder or bucket"
    if isinstance(error, PermissionError) and error.errno != errno.EACCES:
        text = f"permission denied ({text})"
    if hasattr(error, "request_info") and hasattr(error, "status"):  # aiohttp's own text quotes the signed URL
        text = f"the server answered {error.status} {getattr(error, 'message', '')}"
    for secret in secrets:
        text = text.replace(secret, "***")
    return " ".join(redact(text).split())


def _s3_code(error: Exception) -> str | None:
    reply = getattr(error.__cause__, "response", None)
    return reply.get("Error", {}).get("Code") if isinstance(reply, dict) else None


def _errno(error: Exception) -> int | None:
    """Return the errno for a backend's exception, or None.

    s3fs sets an errno, gcsfs gives the HTTP status, and an older backend raises TypeError for a keyword that it lacks.
    """
    status = getattr(error, "code", 0)
    is_precondition = status == HTTPStatus.PRECONDITION_FAILED or _s3_code(error) in ("PreconditionFailed", "412")
    if is_precondition or isinstance(error, FileExistsError):
        return errno.EEXIST
    is_unsupported = isinstance(error, NotImplementedError | io.UnsupportedOperation | TypeError)
    if is_unsupported or status == HTTPStatus.NOT_IMPLEMENTED:
        return errno.ENOSYS
    return error.errno if isinstance(error, OSError) else None
