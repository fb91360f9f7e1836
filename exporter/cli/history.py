"""The command that shows how runs have changed over time."""

import sys
from typing import TYPE_CHECKING, Any

import click

import exporter
from exporter.base import units
from exporter.base.text import printable
from exporter.cli.common import (
    Command,
    json_option,
    label_option,
    print_json,
    storage_option,
    warn,
)
from exporter.cli.compare import model_tables, tables
from exporter.cli.table import print_table

if TYPE_CHECKING:
    from exporter.analysis.history import Change, History

_BAR = 12  # with its " <" mark, the widest cell that a table never shortens
_MOST_OPS = 5


@click.command(cls=Command)
@click.argument("lake")
@click.option(
    "--run", metavar="NAME", multiple=True, help="A run or a glob, all of one model. Repeatable. Default: all."
)
@label_option("Only runs with this label. Repeatable.")
@json_option
@storage_option
def history(lake: str, as_json: bool, **options: Any) -> None:
    """Chart runs in order of time, and name each lasting change with what is to blame.

    One run with several captures goes by capture.

    \b
    Examples:
      steplake history lake/ --run 'nightly-*'
      steplake history lake/ --label branch=main --label model=resnet
    """
    result = exporter.history(lake, **options)
    if as_json:
        print_json(result)
    else:
        _print_history(result)
    for warning in result["warnings"]:  # last, where a long table cannot push them out of sight
        warn(warning)


def _print_history(result: "History") -> None:
    from exporter.analysis.gate.change_points import LASTING

    _print_runs(result)
    for change in result["changes"]:
        _print_change(change)
    for compiled in result["compiled_changes"]:
        click.echo()
        click.secho(
            printable(f"From {compiled['previous_run']} to {compiled['run']}: {compiled['message']}"), bold=True
        )
    if not result["changes"] and sum(bool(run["steps"]) for run in result["runs"]) >= 2 * LASTING:
        click.echo("\nNo lasting change stands out from the noise.")


def _print_runs(result: "History") -> None:
    runs, firsts = result["runs"], {change["run"] for change in result["changes"]}
    longest = max(run["median_step_ns"] or 0 for run in runs)
    block = "█" if sys.stdout.encoding.lower().startswith("utf") else "#"
    started = [run["started_at"] for run in runs]
    when = slice(11, 19) if len({time[:10] for time in started if time}) == 1 else slice(10)
    # What matters most comes first, since a narrow terminal drops columns from the right.
    columns: dict[str, list[Any]] = {
        "run": [run["run"] for run in runs],
        "started": [time and time[when] for time in started],
        "median_ns": [run["median_step_ns"] for run in runs],
        "chart": [
            block * round(_BAR * (run["median_step_ns"] or 0) / (longest or 1)) + (" <" if run["run"] in firsts else "")
            for run in runs
        ],
        "mean_ns": [run["mean_step_ns"] for run in runs],
        "steps": [run["steps"] for run in runs],
        "executions_of": [run["program"] or "" for run in runs],
        "labels": [units.pairs(run["labels"]) for run in runs],
    }
    shown = {name: cells for name, cells in columns.items() if set(cells) != {""}}
    print_table(list(shown), zip(*shown.values(), strict=True))


def _print_change(change: "Change") -> None:
    from exporter.analysis.history import change_sentence, label_sentences

    click.secho("\n" + printable(change_sentence(change, change["run"])), bold=True)
    for sentence in label_sentences(change):
        click.echo(printable(sentence))
    found = list(tables(change["ops"][:_MOST_OPS], change["causes"]))
    for table in [*model_tables(change["phases"], change["layers"]), *found]:
        click.echo()
        print_table(*table)
    if not found:
        click.echo("No one op or cause accounts for it, as when the machine changes.")
