"""Decide which runs' sources the workers of a cluster read for themselves."""

import pickle
from contextlib import suppress

from exporter.base.errors import StorageError
from exporter.jobs.source_feed import SourceFeed
from exporter.jobs.summary import Summary
from exporter.jobs.workers import Workers
from exporter.sources.file import FINGERPRINT_BYTES, SourceFile


def delegate_reading(feeds: list[SourceFeed], workers: Workers, summary: Summary) -> bool:
    """Let the workers read the sources that they can reach, and return whether they read every run's.

    Local paths are read by this process, since a path may mean something else on each machine.
    """
    verdicts: dict[str, bool | None] = {}
    for file in (file for feed in feeds for file in feed.pending):
        source = file.storage.label
        if file.is_in_object_store and file.info.size and verdicts.get(source) is None:
            verdicts[source] = _is_seen(file, workers)
            if verdicts[source] is False:
                summary.warnings.append(f"{source}: the Dask workers cannot read it, so this process did")
    for feed in feeds:
        are_seen = all(file.is_in_object_store and verdicts.get(file.storage.label) for file in feed.pending)
        feed.remote_readers = workers.count if are_seen else 0
    return all(feed.remote_readers for feed in feeds)


def _is_seen(file: SourceFile, workers: Workers) -> bool | None:
    """Return whether a worker reads the same first bytes as this process, or None if this process cannot read them."""
    try:
        head = file.fetch(0, FINGERPRINT_BYTES)
    except StorageError:
        return None
    file.release()  # the file may be rewritten before it is exported
    try:
        pickled = pickle.dumps(file)
    except Exception:  # as with a live session among the storage options
        return False
    return workers.submit(_head, pickled).result() == head


def _head(pickled: bytes) -> bytes | None:
    with suppress(Exception):  # the worker may lack the filesystem's package, the credentials or the route
        file: SourceFile = pickle.loads(pickled)
        return file.fetch(0, FINGERPRINT_BYTES)
    return None
