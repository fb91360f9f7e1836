"""Write a run's derived files again: into its lake, or into a temporary folder for a command that only reads."""

import tempfile
import threading
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import count

from exporter.base.errors import SteplakeError
from exporter.base.threads import CORES, map_all
from exporter.derived import is_derived, is_outdated
from exporter.derived.facts import derived_pieces
from exporter.families.derived import joined
from exporter.lake import log
from exporter.lake.commit import Attempt, rewrite
from exporter.lake.data_file import read_file, write_file, write_tables
from exporter.lake.expiry import end_of_grace
from exporter.lake.layout import FORMAT_VERSION, DataPath
from exporter.lake.new_ops import NewOps
from exporter.lake.records import DataFile, Entry, fingerprint
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage
from exporter.tables import declarations
from exporter.timings.tables import Tables

_put_aside: dict[str, list[DataFile]] = {}  # by a fingerprint of the files that they were derived from
_lock = threading.Lock()


def swap(storage: Storage, state: RunState, always: bool, grace_seconds: float | None) -> RunState:
    def plan(attempt: Attempt) -> Entry | None:
        files = attempt.state.files.values()
        if not (always or is_outdated(attempt.state)):
            return None
        if any(file.rule > declarations.RULE_VERSION for file in files):
            raise SteplakeError(f"a later steplake has written to the run {state.run!r}; refresh it with that")
        pattern, serials = attempt.begin_writing(), count()
        added = _write(storage, attempt.state, storage, pattern, serials)
        old = [file for file in files if file.format < FORMAT_VERSION and not is_derived(file.place.table)]

        def copy(file: DataFile) -> DataFile:
            place = file.place._replace(number=pattern.number, token=pattern.token, serial=next(serials))
            return write_file(storage, place, read_file(storage, file), file.rule)

        removed = [file.path for file in files if file.format < FORMAT_VERSION or is_derived(file.place.table)]
        return Entry(
            state.run, add=added + map_all(copy, old, CORES), remove=removed, keep_until=end_of_grace(grace_seconds)
        )

    state = rewrite(storage, state, plan, once=True)
    log.fold_log(storage, state)  # an export would not notice the loss of this entry, so checkpoint it
    return state


@cache
def _folder() -> tuple[tempfile.TemporaryDirectory[str], Storage]:
    folder = tempfile.TemporaryDirectory(prefix="steplake-")
    return folder, Storage(folder.name, None)


def derive_aside(storage: Storage, state: RunState) -> tuple[Storage, list[DataFile]]:
    """Derive a run's tables into a temporary folder. The files serve all queries until the process ends."""
    cache_key = fingerprint("\n".join([storage.label, *sorted(state.files)]).encode())
    with _lock:
        _, target = _folder()
        if cache_key not in _put_aside:
            _put_aside[cache_key] = _write(
                storage, state, target, DataPath("", state.key, None, None, 0, cache_key[:12]), count()
            )
    return target, _put_aside[cache_key]


def _write(
    storage: Storage, state: RunState, target: Storage, pattern: DataPath, serials: Iterator[int]
) -> list[DataFile]:
    ops = NewOps()

    def write(tables: Tables) -> list[DataFile]:
        return write_tables(target, pattern._replace(serial=next(serials)), tables)

    def write_piece(piece: Iterable[Tables]) -> list[DataFile]:
        return [file for tables in piece for file in write(ops.take_from(joined([tables])))]

    written = [files for pieces in derived_pieces(storage, state) for files in map_all(write_piece, pieces, CORES)]
    return [file for files in (*written, write(ops.missing_from(storage, ()))) for file in files]
