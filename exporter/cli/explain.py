"""The command that says why a run is slow."""

import shlex
import shutil
import sys
import textwrap
from typing import TYPE_CHECKING, Any

import click

import exporter
from exporter.base import units
from exporter.base.text import printable
from exporter.cli.common import Command, json_option, print_json, run_option, storage_option, warn

if TYPE_CHECKING:
    from exporter.analysis.explain import Explained, RunExplanation

_WIDEST = 100
_INDENT = "   "


@click.command(cls=Command)
@click.argument("lake")
@run_option("The run to explain. Default: every run, up to 12.")
@json_option
@storage_option
def explain(lake: str, as_json: bool, **options: Any) -> None:
    """Say why a run is slow and what to try, largest loss of time first.

    \b
    Example:
      steplake explain lake/ --run train
    """
    result = exporter.explain(lake, **options)
    for warning in result["warnings"]:
        warn(warning)
    if as_json:
        print_json(result)
        return
    for number, run in enumerate(result["runs"]):
        if number:
            click.echo("\n")
        _print_run(result["lake"], run)


def _print_run(lake: str, run: "RunExplanation") -> None:
    headline = run["run"]
    if run["median_step_ns"] is not None and run["mean_step_ns"] is not None:
        median, mean = units.duration(run["median_step_ns"]), units.duration(run["mean_step_ns"])
        headline += f": {units.counted(run['steps'], 'step')}"
        headline += f", median {median}, mean {mean}" if run["steps"] > 1 else f" of {mean}"
    click.secho(printable(headline), bold=True)
    if run["causes"]:
        _say(
            "Time: " + ", ".join(f"{cause} {units.whole_percent(share)}" for cause, share in run["causes"].items()), ""
        )
        _print_model(run)
        if not any(finding["level"] != "note" for finding in run["findings"]):
            click.echo("No fault stands out.")
    elif not run["findings"]:
        click.echo("This run holds no timings and no tf.data model.")
    for number, finding in enumerate(run["findings"], 1):
        _print_finding(number, finding)
        # Not wrapped, so that it can be pasted.
        command = f"steplake query {shlex.quote(lake)} --run {shlex.quote(run['run'])} {_quoted(finding['query'])}"
        click.echo(printable(f"{_INDENT}See: {command}"))


def _print_model(run: "RunExplanation") -> None:
    if run["phases"]:
        _say(
            "Phases: " + ", ".join(f"{name} {units.whole_percent(share)}" for name, share in run["phases"].items()), ""
        )
    if run["flops_per_step"]:
        mfu = "" if run["mfu"] is None else f", at an MFU of {units.whole_percent(run['mfu'])}"
        _say(f"Model: {units.flops(run['flops_per_step'])} a step{mfu}", "")
    if run["layers"]:
        _say("Layers: " + ", ".join(f"{one['layer']} {units.whole_percent(one['share'])}" for one in run["layers"]), "")


def _print_finding(number: int, finding: "Explained") -> None:
    title = f"{number}. {'Note: ' if finding['level'] == 'note' else ''}{finding['title']}"
    if finding["lost_ns"]:
        title += f" ({units.duration(finding['lost_ns'])} in all)"
    click.secho(f"\n{title}", bold=True)
    _say(finding["text"], _INDENT)
    if finding["advice"]:
        _say(f"Try: {finding['advice']}", _INDENT)


def _say(text: str, indent: str) -> None:
    """Print indented text. Lines wrap only on a terminal, so that a sentence in a log can be searched for."""
    text = indent + printable(text)
    if sys.stdout.isatty():
        width = max(40, min(_WIDEST, shutil.get_terminal_size().columns))
        text = textwrap.fill(text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    click.echo(text)


def _quoted(sql: str) -> str:
    """Quote a finding's query for a shell. It holds no user text, and double quotes keep its single quotes readable."""
    return f'"{sql}"' if " " in sql else sql
