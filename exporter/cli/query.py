"""Commands that ask questions: query, views and compare."""

import re
import sys
import textwrap
from itertools import islice
from typing import IO, Any

import click

from exporter import tables, units
from exporter.cli import output
from exporter.cli.common import Command, json_option, print_json, printable, storage_option
from exporter.errors import SteplakeError, UsageError

_TABLE_ROWS = 40
_FRACTION = click.FloatRange(0)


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
@click.option("--run", "runs", metavar="NAME", multiple=True, help="Only this run. Repeatable.")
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
    from exporter.sql.connection import Snapshot
    from exporter.sql.query import read_sql, run_query

    if sql is not None and file is None and sql.endswith(".sql"):
        raise UsageError(f"to run the SQL in a file, write --file {sql}")
    if (sql is None) == (file is None):
        raise UsageError("give either a view or SQL, or --file")
    text = read_sql(file) if file else sql or ""
    result = run_query(Snapshot(Lake(lake, storage_options), runs or None, step), text)
    if form == "table":
        if not output.print_table(result.columns, result.rows, _TABLE_ROWS if limit is None else limit):
            _explain_no_rows(text, step)
    else:
        write = output.print_csv if form == "csv" else output.print_json_rows
        write(result.columns, islice(result.rows, limit or None))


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
        _print_pairs({table.name: table.row.partition(". ")[0].rstrip(".") + "." for table in tables.all_tables()})
        return
    if name not in catalog.public_names():
        raise SteplakeError(catalog.suggest(name))
    headings, columns = catalog.describe(name)
    click.secho(name, bold=True)
    _print_pairs(headings)
    click.secho("\nColumns", bold=True)
    _print_pairs(columns)


def _print_pairs(pairs: dict[str, str]) -> None:
    width = max(map(len, pairs)) + 2
    for name, text in pairs.items():
        click.echo(textwrap.fill(text, 100, initial_indent=f"  {name:{width}}", subsequent_indent=" " * (width + 2)))


@click.command(cls=Command)
@click.argument("lake")
@click.argument("base")
@click.argument("candidate")
@click.option("--min-steps", type=click.IntRange(1), help="Steps that each run needs. Default: 5.")
@click.option("--min-change", type=_FRACTION, help="An op must grow by this fraction of itself. Default: 0.25.")
@click.option("--min-step-share", type=_FRACTION, help="And in time, by this fraction of the step. Default: 0.05.")
@click.option("--min-bytes", type=click.IntRange(0), help="Or in memory, by this many bytes. Default: 1048576.")
@click.option("--sigmas", type=_FRACTION, help="And by this many standard errors. Default: 3.5.")
@click.option(
    "--min-step-change",
    type=_FRACTION,
    help="Report a whole step that is slower by this fraction. Default: 0.15.",
)
@click.option("--fail-on-uniform", is_flag=True, help="Also exit 3 for a slower step with no op to blame.")
@json_option
@storage_option
def compare(
    lake: str,
    base: str,
    candidate: str,
    fail_on_uniform: bool,
    as_json: bool,
    storage_options: dict[str, Any],
    **thresholds: Any,
) -> None:
    """Name the ops that got slower or hungrier, and exit 3 if any stands out from the noise.

    \b
    Example:
      steplake compare lake/ main pr-1234
    """
    from exporter.lake.root import Lake
    from exporter.sql import compare as comparison
    from exporter.sql.connection import Snapshot

    limits = comparison.Thresholds(**{name: value for name, value in thresholds.items() if value is not None})
    result = comparison.compare(Snapshot(Lake(lake, storage_options), [base, candidate]), base, candidate, limits)
    if as_json:
        print_json(result)
    else:
        _print_comparison(result)
    failing = ("regression", "uniform_slowdown") if fail_on_uniform else ("regression",)
    sys.exit(3 if result["verdict"] in failing else 0)


def _print_comparison(result: dict[str, Any]) -> None:
    for side in ("base", "candidate"):
        run = result[side]
        steps, median = units.counted(run["steps"], "step"), units.duration(run["median_ns"])
        click.echo(printable(f"{side:10}{run['run']}: {steps}, median {median}"))
    click.echo(f"\n{result['message']}")
    if result["regressions"]:
        columns = [
            "op_name",
            "device",
            "base_ns",
            "candidate_ns",
            "change_ns",
            "base_bytes",
            "candidate_bytes",
        ]
        rows = [[*(op[c] for c in columns), _finding(op)] for op in result["regressions"]]
        click.echo()
        output.print_table([*columns, "finding"], rows)


def _finding(op: dict[str, Any]) -> str:
    return "new" if op["status"] == "added" else ", ".join(word for word in ("slower", "hungrier") if op[word])
