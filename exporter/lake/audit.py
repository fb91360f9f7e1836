"""Describe a lake, and check it against its log. Nothing here writes."""

from collections import Counter
from typing import Any

import google_crc32c

from exporter.errors import MissingFileError
from exporter.lake import layout, log
from exporter.lake.root import Lake
from exporter.lake.state import DataFile, RunState
from exporter.threads import map_all

_OWN_PATHS = (
    layout.VERSION_FILE,
    layout.VIEWS_FILE,
    layout.EMPTY_FILE,
    f"{layout.LOG}/",
    f"{layout.STAGING}/probe",
)


def status(lake: Lake) -> dict[str, Any]:
    errors: list[str] = []
    states = sorted(lake.states(on_damage=errors.append).values(), key=lambda state: state.run)
    return {
        "ok": not errors,
        "errors": errors,
        "lake": lake.label,
        "runs": [_run_status(state) for state in states if state.files],
        "dropped": [state.run for state in states if state.traces and not state.files],
        "problems": [
            {"run": state.run, "source": url, "status": position.status, "message": position.message}
            for state in states
            for url, position in state.sources.items()
            if position.status in ("failed", "incomplete", "no_timings")
        ],
    }


def _run_status(state: RunState) -> dict[str, Any]:
    files = state.files.values()
    rows: Counter[str] = Counter()
    for file in files:
        rows[file.place.table] += file.rows
    return {
        "run": state.run,
        "traces": rows["traces"],
        "first_step": min((f.step_min for f in files if f.step_min is not None), default=None),
        "last_step": max((f.step_max for f in files if f.step_max is not None), default=None),
        "rows": dict(sorted(rows.items())),
        "files": len(files),
        "bytes": sum(file.size for file in files),
        "log_entries": state.head - state.checkpoint,
    }


def verify(lake: Lake) -> dict[str, Any]:
    """Read every committed file and compare its size and checksum with the log's."""
    store = lake.store
    present = store.sizes_under("")  # listed before the logs are read, so that new commits are not stray

    def fault(file: DataFile) -> str | None:
        try:
            data = store.read(file.path)
        except MissingFileError:
            return "missing"
        return None if (len(data), google_crc32c.value(data)) == (file.size, file.crc32c) else "damaged"

    found: dict[str, list[str]] = {"missing": [], "damaged": []}
    committed: set[str] = set()
    for key, listing in sorted(log.list_logs(store).items()):
        try:
            state = log.read_log(store, RunState(key), listing)
            faults = dict(zip(state.files, map_all(fault, state.files.values(), store.storage.threads), strict=True))
            # Another job may have compacted or dropped a file meanwhile.
            current = log.read_log(store, state) if any(faults.values()) else state
        except log.DamagedLogError as error:
            found["damaged"].append(str(error))
            present = {path: size for path, size in present.items() if f"/run_key={key}/" not in path}
            continue
        committed.update(state.files)
        for path, kind in faults.items():
            if kind and path in current.files:
                found[kind].append(path)
    stray = sorted(path for path in present if path not in committed and not path.startswith(_OWN_PATHS))
    return {"ok": not any(found.values()), "files": len(committed), **found, "stray": stray}
