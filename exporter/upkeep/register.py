"""Write the statements that register a lake's Delta tables with another engine."""

import re
from collections.abc import Callable
from typing import NamedTuple

from exporter.base.errors import SteplakeError, UsageError
from exporter.lake.delta.publish import read_published
from exporter.lake.delta.published import Published
from exporter.lake.root import Lake
from exporter.storage.credentials import redact
from exporter.storage.filesystem import Location, Options


def _with_backslashes(text: str) -> str:
    return "'" + re.sub(r"[\\']", r"\\\g<0>", text) + "'"


def _with_doubled_quotes(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class _Engine(NamedTuple):
    schema: str
    table: str
    quote: Callable[[str], str] = _with_backslashes
    s3_scheme: str = "s3"
    only_scheme: str = ""  # set if the engine can read only this URL scheme


ENGINES = {
    "spark": _Engine(
        "CREATE DATABASE IF NOT EXISTS `{schema}`",
        "CREATE TABLE IF NOT EXISTS `{schema}`.{table} USING DELTA LOCATION {url}",
        s3_scheme="s3a",
    ),
    "trino": _Engine(
        'CREATE SCHEMA IF NOT EXISTS "{schema}"',
        "CALL system.register_table(schema_name => '{schema}', table_name => '{table}', table_location => {url})",
        _with_doubled_quotes,
    ),
    "athena": _Engine(
        "CREATE DATABASE IF NOT EXISTS `{schema}`",
        "CREATE EXTERNAL TABLE IF NOT EXISTS `{schema}`.{table} LOCATION {url} TBLPROPERTIES ('table_type' = 'DELTA')",
        only_scheme="s3",
    ),
    "bigquery": _Engine(
        "CREATE SCHEMA IF NOT EXISTS `{schema}`",
        "CREATE OR REPLACE EXTERNAL TABLE `{schema}`.{table} OPTIONS (format = 'DELTA_LAKE', uris = [{url}])",
        only_scheme="gs",
    ),
}


def register(
    lake: Location,
    *,
    engine: str,
    schema: str = "steplake",
    location: str | None = None,
    storage_options: Options | None = None,
) -> list[str]:
    """Return the SQL statements that register every published table in spark, trino, athena or bigquery.

    `location` is the lake's URL as that engine reaches it, if that differs from `lake`.
    """
    if engine not in ENGINES:
        raise UsageError(f"the engine must be one of {', '.join(ENGINES)}")
    if not re.fullmatch(r"[a-z_][a-z0-9_]*", schema):
        raise UsageError("the schema's name must be lower-case letters, digits and underscores")
    opened, dialect = Lake(lake, storage_options), ENGINES[engine]
    if not (tables := Published.from_json(read_published(opened.storage).published).tables):
        raise SteplakeError(f"{opened.label} has no Delta tables yet; export to it, or run `steplake refresh`")
    root = redact(location).rstrip("/") if location else _url(opened.storage.url(), dialect)
    if dialect.only_scheme not in ("", root.partition("://")[0]) and not location:
        raise UsageError(f"{engine} reads only {dialect.only_scheme}:// URLs; copy the lake there, or give --location")
    if not root.isprintable():
        raise UsageError("the lake's path has a control character, which a statement cannot hold")
    urls = {table: dialect.quote(f"{root}/{table}") for table in sorted(tables)}
    registered = [dialect.table.format(schema=schema, table=table, url=url) for table, url in urls.items()]
    return [dialect.schema.format(schema=schema), *registered]


def _url(own: str, dialect: _Engine) -> str:
    scheme, _, path = own.partition("://") if "://" in own else ("file", "", own)
    names = {"s3": dialect.s3_scheme, "s3a": dialect.s3_scheme, "gcs": "gs"}
    return f"{names.get(scheme, scheme)}://{path}"
