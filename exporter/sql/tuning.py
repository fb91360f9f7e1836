"""Fit the views to the files that they will read. That changes their plans, and never their rows."""

from collections.abc import Mapping
from dataclasses import replace

from exporter.lake.records import DataFile
from exporter.sql.catalog import View
from exporter.sql.outdated import outdated_tables
from exporter.tables import declarations

MANY_ROWS = 1_000_000
_BYTES_PER_THREAD, _BYTES_PER_ROW = 125_000_000, 8  # a row takes 13 bytes or more in a profile


def _bulk_rows(files: list[DataFile]) -> int:
    """Count the rows of the tables that a large message fills."""
    bulk = {table.name for table in declarations.all_tables() if table.cut_by}
    return sum(file.rows for file in files if file.place.table in bulk)


def is_large(files: list[DataFile]) -> bool:
    return _bulk_rows(files) >= MANY_ROWS


def enough_bytes(files: list[DataFile], threads: int) -> int:
    """Return the memory in which the bundled views of large files run about as fast as with any more."""
    return threads * _BYTES_PER_THREAD + _bulk_rows(files) * _BYTES_PER_ROW


def tuned(views: Mapping[str, View], files: list[DataFile]) -> dict[str, View]:
    outdated, is_small = outdated_tables(files), not is_large(files)

    def tune(view: View) -> View:
        if (table := view.completes) and table not in outdated:
            return replace(view, statement=f"CREATE OR REPLACE VIEW {view.name} AS FROM {table};", uses=(table,))
        if is_small:  # planning each use apart then takes longer than holding the rows
            return replace(view, statement=view.statement.replace("NOT MATERIALIZED", "MATERIALIZED"))
        return view

    return {name: tune(view) for name, view in views.items()}
