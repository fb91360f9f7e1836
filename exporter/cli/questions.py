"""Commands that ask questions: query, views and compare."""

import re
import sys
import textwrap
from itertools import islice
from typing import IO, TYPE_CHECKING, Any

import click

import exporter
from exporter.base import units
from exporter.base.errors import UsageError
from exporter.cli import exact
from exporter.cli.common import Command, json_option, print_json, printable, storage_option, warn
from exporter.cli.table import IDS, print_table
from exporter.tables import declarations

if TYPE_CHECKING:
    from exporter.analysis.blame import Regression
    from exporter.analysis.compare import Comparison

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
    from exporter.sql.query import read_sql, run_query
    from exporter.sql.snapshot import Snapshot

    if sql is not None and file is None and sql.endswith(".sql"):
        raise UsageError(f"to run the SQL in a file, write --file {sql}")
    if (sql is None) == (file is None):
        raise UsageError("give either a view or SQL, or --file")
    text = read_sql(file) if file else sql or ""
    snapshot = Snapshot(Lake(lake, storage_options), runs or None, step)
    result = run_query(snapshot, _for_reading(text) if form == "table" else text)
    for warning in snapshot.warnings():
        warn(warning)
    if form == "table":
        unasked = [name for name in IDS if name not in text.lower()]
        if not print_table(result.columns, result.rows, _TABLE_ROWS if limit is None else limit, unasked):
            _explain_no_rows(text, step)
    else:
        write = exact.print_csv if form == "csv" else exact.print_json_rows
        write(result.columns, islice(result.rows, limit or None))


def _for_reading(sql: str) -> str:
    """The largest views have no order of their own, since sorting would slow every query on them."""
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
def compare(lake: str, base: str, candidate: str, as_json: bool, **options: Any) -> None:
    """Name the ops that got slower or hungrier, and exit 3 if any stands out from the noise.

    \b
    Example:
      steplake compare lake/ main pr-1234
    """
    result = exporter.compare(lake, base, candidate, **options)
    for text in dict.fromkeys(f"{problem['run']}: {problem['message']}" for problem in result["recording_problems"]):
        warn(text)
    if as_json:
        print_json(result)
    else:
        _print_comparison(result)
    sys.exit(0 if result["ok"] else 3)


def _print_comparison(result: "Comparison") -> None:
    for side, run in (("base", result["base"]), ("candidate", result["candidate"])):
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
        rows = [[*(op.get(c) for c in columns), _finding(op)] for op in result["regressions"]]
        click.echo()
        print_table([*columns, "finding"], rows)


def _finding(op: "Regression") -> str:
    return "new" if op["status"] == "added" else ", ".join(["slower"] * op["slower"] + ["hungrier"] * op["hungrier"])
