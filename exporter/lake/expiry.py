"""Keep the files that a commit has removed for as long as a query may be reading them, and then delete them."""

import math
import time

from exporter.lake import log
from exporter.lake.commit import Attempt, rewrite
from exporter.lake.records import Entry
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage

GRACE_SECONDS = 6 * 3600  # the longest that BigQuery lets a query run


def end_of_grace(seconds: float | None = None) -> int:
    """Return `keep_until` for an entry that replaces files with others that have the same rows."""
    seconds = GRACE_SECONDS if seconds is None else seconds
    return math.ceil(time.time() + seconds) if seconds else 0


def expired_files(state: RunState) -> list[str]:
    now = time.time()
    return [path for path, until in state.kept.items() if until <= now]


def delete_expired(storage: Storage, state: RunState) -> RunState:
    """Delete the kept files whose time has passed, and take them out of the log. No Delta table may still list them."""
    if not (paths := expired_files(state)):
        return state

    def forget(attempt: Attempt) -> Entry | None:
        listed = attempt.state.kept.keys() & paths
        return Entry(state.run, kept=dict.fromkeys(sorted(listed))) if listed else None

    storage.delete(paths)
    state = rewrite(storage, state, forget)
    log.fold_log(storage, state)  # otherwise every job would go on reading the deleted files' names
    return state
