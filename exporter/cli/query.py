"""The commands `query` and `views`."""

import re
import textwrap
from itertools import islice
from typing import IO, Any

import click

from exporter.base.errors import UsageError
from exporter.cli import csv_json
from exporter.cli.common import Command, storage_option, warn
from exporter.cli.table import IDS, print_table
from exporter.tables import declarations

_TABLE_ROWS = 40


def _parse_steps(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(-?\d{1,18})(?:(?:\.\.|[-:])(-?\d{1,18}))?", text)):
        raise click.BadParameter("give a step such as 100, or a range such as 100..200")
    first, last = int(match[1]), int(match[2] or match[1])
    if first > last:
        raise click.BadParameter("the first step comes after the last")
    return first, last


@click.command(cls=Command)
@click.argument("lake")
@click.argument("sql", metavar="[SQL|VIEW]", required=False)
@click.option("--file", "-f", type=click.File("rb"), help="Read the SQL from a file, or - for standard input.")
@click.option("--run", "runs", metavar="NAME", multiple=True, help="Only this run, glob or RUN@CAPTURE. Repeatable.")
@click.option("--step", metavar="N|A..B", callback=_parse_steps, help="Only this step, or steps A to B.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    help="A table rounds to readable units; csv and json are exact.",
)
@click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help=f"At most N rows; 0 for all. Default: {_TABLE_ROWS} in a table, otherwise all.",
)
@storage_option
def query(
    lake: str,
    sql: str | None,
    file: IO[bytes] | None,
    runs: tuple[str, ...],
    step: tuple[int, int] | None,
    form: str,
    limit: int | None,
    storage_options: dict[str, Any],
) -> None:
    """Print a view, or run DuckDB SQL over the lake's tables and views.

    \b
    Examples:
      steplake query lake/ top_ops
      steplake query lake/ critical_path --run train --step 100
      steplake query lake/ "SELECT step, wall_ns FROM step_summary" --format csv
    """
    from exporter.lake.root import Lake
    from exporter.sql import catalog
    from exporter.sql.query import Result, read_sql, run_query
    from exporter.sql.retry import on_fresh_snapshots
    from exporter.sql.snapshot import Snapshot

    if sql is not None and file is None and sql.endswith(".sql"):
        raise UsageError(f"to run the SQL in a file, write --file {sql}")
    if (sql is None) == (file is None):
        raise UsageError("give either a view or SQL, or --file")
    text = read_sql(file) if file else sql or ""

    @on_fresh_snapshots
    def ask() -> tuple[Snapshot, Result]:
        snapshot = Snapshot(Lake(lake, storage_options), runs or None, step)
        if text.strip().lower() in catalog.public_names():
            snapshot.bound_memory()
        return snapshot, run_query(snapshot, _for_reading(text) if form == "table" else text)

    snapshot, result = ask()
    for warning in snapshot.warnings():
        warn(warning)
    if form == "table":
        unasked = [name for name in IDS if name not in text.lower()]
        if not print_table(result.columns, result.rows, _TABLE_ROWS if limit is None else limit, unasked):
            _explain_no_rows(text, step)
    else:
        write = csv_json.print_csv if form == "csv" else csv_json.print_json_rows
        write(result.columns, islice(result.rows, limit or None))


def _for_reading(sql: str) -> str:
    """Add a view's display order to a bare view name. Large views are unsorted, since sorting would slow each query."""
    from exporter.sql import catalog

    view = catalog.views().get(sql.strip().lower())
    return f"FROM {view.name} ORDER BY {view.shown_by}" if view and view.shown_by else sql


def _explain_no_rows(sql: str, step: tuple[int, int] | None) -> None:
    from exporter.sql import catalog

    if step:
        click.echo("`steplake query LAKE step_summary` lists the steps that were traced.", err=True)
    if (view := catalog.views().get(sql.strip())) and "Profiles" in view.headings:
        click.echo(f"For profiles: {view.headings['Profiles']}", err=True)


@click.command(cls=Command)
@click.argument("name", required=False)
def views(name: str | None) -> None:
    """List the views and tables, or describe one with its columns.

    \b
    Examples:
      steplake views
      steplake views peak_memory
    """
    from exporter.sql import catalog

    if name is None:
        click.secho("Views", bold=True)
        _print_pairs({view.name: view.headings["Question"] for view in catalog.public_views()})
        click.secho("\nTables", bold=True)
        _print_pairs(
            {table.name: table.row.partition(". ")[0].rstrip(".") + "." for table in declarations.all_tables()}
        )
        return
    headings, columns = catalog.describe(name)
    click.secho(name, bold=True)
    _print_pairs(headings)
    click.secho("\nColumns", bold=True)
    _print_pairs(columns)


def _print_pairs(pairs: dict[str, str]) -> None:
    width = max(map(len, pairs)) + 2
    for name, text in pairs.items():
        click.echo(textwrap.fill(text, 100, initial_indent=f"  {name:{width}}", subsequent_indent=" " * (width + 2)))
