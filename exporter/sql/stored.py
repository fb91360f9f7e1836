"""Tell whether a run's stored answers hold, and read them in place of a view."""

from functools import cache

from exporter.lake.layout import STORED_VIEWS
from exporter.lake.records import fingerprint
from exporter.lake.state import RunState
from exporter.sql import catalog
from exporter.sql.script import read_parquet
from exporter.tables import declarations


@cache
def _sql_fingerprint() -> str:
    views, texts = catalog.views(), [catalog.prelude(), *STORED_VIEWS]
    for name in sorted(catalog.with_dependencies(STORED_VIEWS, views)):
        texts += [views[name].statement] if name in views else (c.name for c in declarations.table(name).columns)
    return fingerprint("\n".join(texts).encode())


def basis(state: RunState) -> str:
    """A committed file never changes, so its path stands for its rows."""
    return fingerprint("\n".join([_sql_fingerprint(), *sorted(state.files)]).encode())


def has_answers(state: RunState) -> bool:
    return bool(state.answers.files) and state.answers.basis == basis(state)


def statement(view: str, files: str, computed: str | None) -> str:
    """Define a view over each run's file, and over the view that computes the other runs' rows, if there are any."""
    parts = [read_parquet(files, ", file_row_number = true")]
    if computed:
        parts.append(f"SELECT *, row_number() OVER () AS file_row_number FROM {computed}")
    return f"""CREATE OR REPLACE VIEW {view} AS
        SELECT * EXCLUDE (file_row_number) FROM ({" UNION ALL BY NAME ".join(parts)}) ORDER BY run, file_row_number;"""
