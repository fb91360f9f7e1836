"""Check a lake's files against its log. Nothing here writes."""

from typing import TypedDict

from exporter.base import units
from exporter.lake import layout, log
from exporter.lake.delta.check import check
from exporter.lake.delta.published import all_table_names
from exporter.lake.inventory import Fault, damaged_log_copies, data_among, faulty_files
from exporter.lake.migrate import RETIRED_FOLDERS
from exporter.lake.root import Lake
from exporter.storage.filesystem import PROBE, Location, Options

_OWN_PATHS = (
    *(layout.VERSION_FILE, layout.VIEWS_FILE, layout.EMPTY_FILE, PROBE),
    *(f"{folder}/" for folder in (layout.LOG, layout.LABELS, layout.ARCHIVES, layout.PUBLISHED)),
    *(f"{table}/{layout.DELTA_LOG}/" for table in all_table_names()),
    f"{layout.RUNS_TABLE}/part-",
)
_ONE_COPY = "a part of its log may have only one copy; the next export or `steplake compact` adds the second"
_UNPUBLISHED = (
    "the Delta tables lack the newest commits; the next export or `steplake compact` publishes them, "
    "or `steplake refresh` if an older release wrote them"
)


class Verification(TypedDict):
    ok: bool
    files: int
    missing: list[str]
    damaged: list[str]
    stray: list[str]
    warnings: list[str]


def verify(lake: Location, *, storage_options: Options | None = None) -> Verification:
    """Read every committed file, and compare its size and checksum with the log's.

    "ok" is false if any is missing or damaged, if a log has lost entries, or if a Delta table differs from the logs.
    Stray files, which no commit holds, do no harm.
    """
    opened = Lake(lake, storage_options)
    storage = opened.storage
    present = opened.all_paths()  # listed before the logs are read, so that a new commit's files do not look stray
    data = data_among(present)
    found: dict[Fault, list[str]] = {"missing": [], "damaged": [layout.VERSION_FILE] if opened.lacks_version else []}
    committed, kept = set[str](), set[str]()
    listings, warnings = log.list_logs(storage), []
    states = opened.checked_states(data, listings, found["damaged"])
    for state in states:
        found["damaged"] += damaged_log_copies(storage, listings[state.key])
        if state.at_risk and not opened.needs_migration:
            warnings.append(f"{state.run or state.key}: {_ONE_COPY}")
        data.pop(state.key, None)
        committed.update(state.files)
        kept.update(state.kept)
        for path, fault in faulty_files(storage, state).items():
            found[fault].append(path)
    if not opened.needs_migration:
        damaged_tables, unpublished = check(storage, states)
        found["damaged"] += damaged_tables.values()
        if unpublished:
            warnings.append(f"{units.listed(unpublished, 3)}: {_UNPUBLISHED}")
    unlogged = {path for files in data.values() for path in files}  # of runs whose log is damaged
    present = [path for path in present if path not in unlogged and path not in kept]
    own = _OWN_PATHS + RETIRED_FOLDERS * opened.needs_migration
    return Verification(
        ok=not any(found.values()),
        files=len(committed),
        missing=found["missing"],
        damaged=found["damaged"],
        stray=sorted(path for path in present if path not in committed and not path.startswith(own)),
        warnings=warnings,
    )
