"""Check a lake's files against its log. Nothing here writes."""

from typing import TypedDict

from exporter.lake import layout, log
from exporter.lake.inventory import Fault, check_for_lost_entries, data_among, faulty_files
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from exporter.storage.filesystem import PROBE, Location, Options

_OWN_PATHS = (layout.VERSION_FILE, layout.VIEWS_FILE, layout.EMPTY_FILE, f"{layout.LOG}/", PROBE)


class Verification(TypedDict):
    ok: bool
    files: int
    missing: list[str]
    damaged: list[str]
    stray: list[str]


def verify(lake: Location, *, storage_options: Options | None = None) -> Verification:
    """Read every committed file, and compare its size and checksum with the log's.

    "ok" is false if any is missing or damaged, or if a log has lost entries.
    Stray files, which no commit holds, do no harm.
    """
    opened = Lake(lake, storage_options)
    storage, present = (
        opened.storage,
        opened.all_paths(),
    )  # listed before the logs are read, so new commits are not stray
    data, listings = data_among(present), log.list_logs(storage)
    found: dict[Fault, list[str]] = {"missing": [], "damaged": [layout.VERSION_FILE] * opened.lacks_version}
    committed: set[str] = set()
    for key in sorted({*listings, *data}):
        try:
            state = log.read_log(storage, RunState(key), listings[key])
            check_for_lost_entries(storage, state, data[key])
            faults = faulty_files(storage, state)
        except log.DamagedLogError as error:
            found["damaged"].append(str(error))
            present = [path for path in present if path not in data[key]]
            continue
        committed.update(state.files)
        for path, fault in faults.items():
            found[fault].append(path)
    return Verification(
        ok=not any(found.values()),
        files=len(committed),
        missing=found["missing"],
        damaged=found["damaged"],
        stray=sorted(path for path in present if path not in committed and not path.startswith(_OWN_PATHS)),
    )
