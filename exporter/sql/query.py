"""Run a user's SQL, or a view by name, and explain mistakes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import duckdb

from exporter.errors import DamagedInputError, SteplakeError, UsageError
from exporter.sources.text import decode_text
from exporter.sql import catalog
from exporter.sql.connection import Snapshot, unreadable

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


def run_query(snapshot: Snapshot, sql: str) -> Result:
    if short := _VIEW_OR_CALL.fullmatch(sql):
        name = short[1].lower()
        if name in catalog.views() and catalog.views()[name].is_macro and not short[2]:
            raise UsageError(f"{name} needs two runs, as in \"{name}('base', 'candidate')\"")
        if name in catalog.public_names():
            sql = f"SELECT * FROM {sql}"
        elif not short[2]:
            raise SteplakeError(catalog.suggest(short[1]))
    if _ABOUT_THE_CATALOG.search(sql):
        snapshot.define(catalog.public_names(), with_comments=True)
    snapshot.define(re.findall(r"\w+", sql.lower()))
    try:
        cursor = snapshot.db.execute(sql)
    except duckdb.Error as error:
        raise _explain(error) from None
    if cursor is None or cursor.description is None:
        raise UsageError("the query is empty")
    return Result([column[0] for column in cursor.description], _rows(cursor))


def fetch(snapshot: Snapshot, sql: str) -> list[dict[str, Any]]:
    result = run_query(snapshot, sql)
    return [dict(zip(result.columns, row, strict=True)) for row in result.rows]


def _rows(cursor: duckdb.DuckDBPyConnection) -> Iterator[tuple[Any, ...]]:
    try:
        while rows := cursor.fetchmany(_FETCH_ROWS):
            yield from rows
    except duckdb.Error as error:
        raise _explain(error) from None


def _explain(error: duckdb.Error) -> SteplakeError:
    if missing := re.search(r'Table (?:Function )?with name "?(\w+)"? does not exist', str(error)):
        return SteplakeError(catalog.suggest(missing[1]))
    if re.search(r"part-\d+-\w+-\d+\.parquet", str(error)):
        return unreadable(error)
    return SteplakeError(str(error))
