"""Decide which runs' sources the workers of a cluster read for themselves."""

import pickle
from contextlib import suppress

from exporter.jobs.source_feed import SourceFeed
from exporter.jobs.summary import Summary
from exporter.jobs.workers import Workers
from exporter.sources.file import FINGERPRINT_BYTES, SourceFile


def delegate_reading(feeds: list[SourceFeed], workers: Workers, summary: Summary) -> bool:
    """Return whether that is all of them. A path on disk may mean something else on each machine, so it stays here."""
    reachable: dict[str, bool] = {}

    def is_reachable(file: SourceFile) -> bool:
        source = file.storage.label
        if not file.storage.fs.async_impl or not file.info.size:
            return bool(file.storage.fs.async_impl)
        if source not in reachable:
            reachable[source] = _is_seen(file, workers)
            if not reachable[source]:
                summary.warnings.append(f"{source}: the Dask workers cannot read it, so this process did")
        return reachable[source]

    for feed in feeds:
        feed.remote_readers = workers.count if all(map(is_reachable, feed.pending)) else 0
    return all(feed.remote_readers for feed in feeds)


def _is_seen(file: SourceFile, workers: Workers) -> bool:
    try:
        pickled, head = pickle.dumps(file), file.fetch(0, FINGERPRINT_BYTES)
    except Exception:  # as with a live session among the storage options
        return False
    return workers.submit(_head, pickled).result() == head


def _head(pickled: bytes) -> bytes | None:
    with suppress(Exception):  # the worker may lack the filesystem's package, the credentials or the route
        file: SourceFile = pickle.loads(pickled)
        file.release()
        return file.fetch(0, FINGERPRINT_BYTES)
    return None
