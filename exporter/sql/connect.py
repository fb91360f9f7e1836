"""Open a DuckDB connection to a lake for a user."""

from collections.abc import Iterable

import duckdb

from exporter.lake.root import Lake
from exporter.sql.retry import on_fresh_snapshots
from exporter.sql.snapshot import Snapshot, Steps
from exporter.storage.filesystem import Location, Options


def connect(
    lake: Location,
    *,
    run: str | Iterable[str] | None = None,
    step: int | Steps | None = None,
    storage_options: Options | None = None,
) -> duckdb.DuckDBPyConnection:
    """Return a DuckDB connection with every table and view, over what is committed now.

    `run` (a name, a glob or RUN@CAPTURE, or several) and `step` (one number, or the first and last of
    a range) narrow every table, and the files of other runs and steps are never opened. Once some of its files
    are deleted, by `drop` or six hours after a `compact`, its queries raise an error that says to connect again.
    """
    runs = run if run is None or isinstance(run, str) else list(run)
    return _connect(Lake(lake, storage_options), runs, step)


@on_fresh_snapshots
def _connect(lake: Lake, run: str | list[str] | None, step: int | Steps | None) -> duckdb.DuckDBPyConnection:
    return Snapshot(lake, run, step, for_user=True).for_user()
