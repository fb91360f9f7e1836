"""Commands that draw: report and timeline."""

import json
from typing import Any

import click

from exporter import units
from exporter.cli.common import Command, printable, storage_option, warn


def _save(target: str, text: str, options: dict[str, Any]) -> None:
    from exporter.storage import Storage

    data = text.encode()
    if target == "-":
        click.echo(data, nl=False)
        return
    storage = Storage(target, options)
    storage.call(storage.path, lambda: storage.fs.pipe_file(storage.path, data))
    click.echo(printable(f"Wrote {storage.label} ({units.size(len(data))})"))


@click.command(cls=Command)
@click.argument("lake")
@click.option("--output", "-o", metavar="FILE.html", required=True, help="A file or URL, or - for standard output.")
@click.option("--run", metavar="NAME", help="The run to report on. Default: every run, up to 12.")
@click.option("--against", metavar="BASE", help="Also compare the run with this one.")
@storage_option
def report(lake: str, output: str, run: str | None, against: str | None, storage_options: dict[str, Any]) -> None:
    """Write findings and charts as one HTML file that works offline.

    \b
    Examples:
      steplake report lake/ -o report.html
      steplake report lake/ -o report.html --run pr-1234 --against main
    """
    from exporter.lake.root import Lake
    from exporter.report.page import build_report

    page, warnings = build_report(Lake(lake, storage_options), run, against)
    for warning in warnings:
        warn(warning)
    _save(output, page, storage_options)


@click.command(cls=Command)
@click.argument("lake")
@click.option("--output", "-o", metavar="FILE.json", required=True, help="A file or URL, or - for standard output.")
@click.option("--run", metavar="NAME", help="The run. Needed if the lake has several.")
@click.option("--step", type=int, metavar="N", help="The step. Default: the slowest.")
@storage_option
def timeline(lake: str, output: str, run: str | None, step: int | None, storage_options: dict[str, Any]) -> None:
    """Write one step as a trace file that Perfetto opens.

    \b
    Example:
      steplake timeline lake/ --run train --step 100 -o step100.json
    """
    from exporter.lake.root import Lake
    from exporter.report.timeline import build_timeline

    _save(output, json.dumps(build_timeline(Lake(lake, storage_options), run, step)), storage_options)
