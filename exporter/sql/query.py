"""Run a user's SQL, or a view by name, and explain mistakes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any

import duckdb

from exporter.base.errors import DamagedInputError, SteplakeError, UsageError
from exporter.base.text import decode_text
from exporter.base.threads import interruptibly
from exporter.sql import catalog
from exporter.sql.references import relations_in
from exporter.sql.snapshot import Snapshot

Row = dict[str, Any]

_ABOUT_THE_CATALOG = re.compile(r"(?i)\b(show|duckdb_\w+|information_schema|pg_\w+|sqlite_\w+|pragma\w*)\b")
_VIEW_OR_CALL = re.compile(r"\s*(\w+)(\(.*\))?\s*;?\s*", re.DOTALL)
_FETCH_ROWS = 4096


@dataclass
class Result:
    columns: list[str]
    rows: Iterator[tuple[Any, ...]]


def read_sql(file: IO[bytes]) -> str:
    try:
        return decode_text(file.read())
    except DamagedInputError as error:
        raise SteplakeError(f"{file.name}: {error}") from None


def run_query(snapshot: Snapshot, sql: str, parameters: Mapping[str, Any] | None = None) -> Result:
    if short := _VIEW_OR_CALL.fullmatch(sql):
        name = short[1].lower()
        if name in catalog.views() and catalog.views()[name].is_macro and not short[2]:
            raise UsageError(f"{name} needs two runs, as in \"{name}('base', 'candidate')\"")
        if name in catalog.public_names():
            sql = f"SELECT * FROM {sql}"
        elif not short[2]:
            raise SteplakeError(catalog.suggest(short[1]))
    if _ABOUT_THE_CATALOG.search(sql):
        snapshot.define_catalog()
    # Any word may name a table or view, as in query_table('ops'). Defining too many costs only time.
    snapshot.define(re.findall(r"\w+", sql.lower()))
    try:
        cursor = snapshot.execute(sql, parameters)
    except duckdb.CatalogException as error:
        unknown = _unknown_relation(snapshot.db, sql)
        raise SteplakeError(catalog.suggest(unknown) if unknown else str(error)) from None
    except duckdb.Error as error:
        raise snapshot.explain(error) from None
    if cursor is None or cursor.description is None:
        raise UsageError("the query is empty")
    columns, rows = [column[0] for column in cursor.description], _rows(snapshot)
    first = list(islice(rows, 1))  # most errors are raised here, while the query can still be retried
    return Result(columns, chain(first, rows))


def fetch(snapshot: Snapshot, sql: str, **parameters: Any) -> list[Row]:
    """Return every row of a query, in which `$name` stands for a parameter."""
    result = run_query(snapshot, sql, parameters)
    return [dict(zip(result.columns, row, strict=True)) for row in result.rows]


def _rows(snapshot: Snapshot) -> Iterator[tuple[Any, ...]]:
    try:
        while rows := interruptibly(lambda: snapshot.db.fetchmany(_FETCH_ROWS), snapshot.db.interrupt):
            yield from rows
    except duckdb.Error as error:
        raise snapshot.explain(error) from None


def _unknown_relation(db: duckdb.DuckDBPyConnection, sql: str) -> str | None:
    listing = """SELECT view_name FROM duckdb_views() UNION SELECT table_name FROM duckdb_tables()
        UNION SELECT function_name FROM duckdb_functions() WHERE function_type IN ('table', 'table_macro')"""
    known = {name.lower() for (name,) in db.execute(listing).fetchall()}
    return next((name for name in relations_in(db, sql) if name not in known), None)
