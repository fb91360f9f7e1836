"""The commands `report` and `timeline`."""

from typing import TYPE_CHECKING, Any

import click

import exporter
from exporter.base import units
from exporter.base.text import printable
from exporter.cli.common import Command, label_option, run_option, storage_option, warn

if TYPE_CHECKING:
    from exporter.analysis.document import Document


def _print(document: "Document") -> None:
    for warning in document["warnings"]:
        warn(warning)
    data = document["content"].encode()
    if document["output"] is None:
        click.echo(data, nl=False)
    else:
        click.echo(printable(f"Wrote {document['output']} ({units.size(len(data))})"))


@click.command(cls=Command)
@click.argument("lake")
@click.option("--output", "-o", metavar="FILE.html", required=True, help="A file or URL, or - for standard output.")
@click.option("--run", metavar="NAME", multiple=True, help="A run, glob or RUN@CAPTURE. Repeatable. Default: all.")
@click.option("--against", metavar="BASE", help="Also compare the run with this one.")
@label_option("Only runs with this label. Repeatable.")
@storage_option
def report(lake: str, output: str, **options: Any) -> None:
    """Write one HTML file that works offline: the verdict on a run, or the history of several.

    \b
    Examples:
      steplake report lake/ -o report.html --run train
      steplake report lake/ -o history.html --run 'nightly-*'
      steplake report lake/ -o report.html --run pr-1234 --against main
    """
    _print(exporter.report(lake, None if output == "-" else output, **options))


@click.command(cls=Command)
@click.argument("lake")
@click.option("--output", "-o", metavar="FILE.json", required=True, help="A file or URL, or - for standard output.")
@run_option("The run. Needed if the lake has several.", takes_globs=False)
@click.option("--step", type=int, metavar="N", help="The step. Default: the slowest.")
@storage_option
def timeline(lake: str, output: str, **options: Any) -> None:
    """Write one step as a trace file that Perfetto opens.

    \b
    Example:
      steplake timeline lake/ --run train --step 100 -o step100.json
    """
    _print(exporter.timeline(lake, None if output == "-" else output, **options))
