"""`export-to-parquet`, which is also `steplake export`."""

import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

import exporter
from exporter.base import units
from exporter.base.text import printable
from exporter.cli.common import (
    HELP_FLAGS,
    Command,
    fsspec_option,
    json_option,
    label_option,
    print_json,
    run_option,
    storage_option,
    warn,
)
from exporter.families.registry import FAMILIES, KINDS
from exporter.protobuf.decode import decoder_name
from exporter.tables import declarations

if TYPE_CHECKING:
    from exporter.jobs.summary import ExportResult

_SECONDS_BETWEEN_LINES = 10
_MOST_LISTED = 10


@click.command("export", cls=Command, context_settings=HELP_FLAGS)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.argument("lake")
@run_option("Name the top folder's run; subfolders become NAME/sub.", takes_globs=False)
@label_option("Label the runs that gain traces. Repeatable.")
@click.option(
    "--steps-per-partition",
    type=click.IntRange(1),
    metavar="N",
    help="Put at most N steps in a partition. By default steps share one until it is big enough.",
)
@click.option(
    "--kind", metavar="KIND", help=f"What the files hold, where their content cannot tell: {', '.join(KINDS)}."
)
@click.option("--dry-run", is_flag=True, help="Read and count what is new, and write nothing.")
@click.option("--strict", is_flag=True, help="Also fail on incomplete files and files without timings.")
@click.option("--replace", is_flag=True, help="Export each run afresh, and swap it for the old one.")
@click.option("--refresh", is_flag=True, help="Then bring these runs up to date, as `steplake refresh` does.")
@json_option
@storage_option
@fsspec_option("source", "The same, for the sources only.")
@fsspec_option("lake", "The same, for the lake only.")
@click.option("--workers", type=click.IntRange(1), metavar="N", help="Batches at once. Default: one per core, up to 8.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the batches on this dask.distributed cluster.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Give up on a store or a cluster that is silent this long. Default: $STEPLAKE_TIMEOUT, or 120.",
)
@click.version_option(package_name="steplake")
def export_command(sources: tuple[str, ...], lake: str, as_json: bool, **options: Any) -> None:
    """Export TensorFlow step statistics, profiles, device lists and tf.data models to a lake.

    SOURCE is a file, folder, glob or fsspec URL, or - for standard input. LAKE is a folder or
    fsspec URL. Running it again adds only what is new.

    \b
    Examples:
      export-to-parquet logs/ lake/
      export-to-parquet 'dumps/step_*.pb' lake/ --run resnet
      export-to-parquet s3://logs/ s3://lake/ --json
    """
    _tune_process()
    with _progress() as progress:
        summary = exporter.export(sources, lake, progress=progress, **options)
    _print_problems(summary)
    if as_json:
        print_json(summary)
    else:
        for line in _closing_lines(summary):
            click.echo(printable(line))
    sys.exit(0 if summary["ok"] else 1)


def _tune_process() -> None:
    """Tune memory allocation. These settings affect the whole process, so the library does not set them."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # share freed memory with the decoder
    if decoder_name() == "c":
        from exporter.protobuf.decode import _decoder

        _decoder.keep_freed_memory()  # otherwise page faults take a fifth of the time


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import (
            BarColumn,
            DownloadColumn,
            Progress,
            TimeRemainingColumn,
            TransferSpeedColumn,
        )

        columns = ("Exporting", BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    next_line = 0.0

    def print_line(done: int, total: int) -> None:
        nonlocal next_line
        if done and time.monotonic() >= next_line:
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            click.echo(f"Exporting: {units.size(done)} of {units.size(total)} read", err=True)

    yield print_line


def _print_problems(summary: "ExportResult") -> None:
    minor = [problem for problem in summary["problems"] if problem["status"] != "failed"]
    for problem in minor[:_MOST_LISTED]:
        warn(f"{problem['source']}: {problem['message']}")
    if len(minor) > _MOST_LISTED:
        warn(f"and {len(minor) - _MOST_LISTED:,} more like these; --json lists them all")
    for warning in summary["warnings"]:
        warn(warning)
    for problem in summary["problems"]:
        if problem["status"] == "failed":
            text = f"{problem['source']}: {problem['message']}"
            warn(*((text, "error") if problem["new"] else (f"{text} (reported before)",)))


def _closing_lines(summary: "ExportResult") -> Iterator[str]:
    lake, runs, rows = summary["lake"], summary["runs"], summary["rows"]
    if summary["traces"]:
        what = f"{units.counted(summary['traces'], 'trace')} ({units.counted(sum(rows.values()), 'row')})"
        verb = "Would export" if summary["dry_run"] else "Exported"
        yield f"{verb} {what} to {lake} in {summary['seconds']:.1f} s"
    else:
        yield f"Nothing new to export to {lake}"
    for run in runs[:_MOST_LISTED]:
        yield f"  run      {run['run']}: {units.counted(run['traces'], 'trace')}, {units.counted(run['steps'], 'step')}"
    if len(runs) > _MOST_LISTED:
        yield f"           and {units.counted(len(runs) - _MOST_LISTED, 'more run')}"
    sources = [f"{count:,} {name}" for name, count in summary["sources"].items() if count]
    yield f"  sources  {', '.join(sources) or 'none found'}"
    if summary["duplicates"]:
        yield f"  repeats  {units.counted(summary['duplicates'], 'message')} already exported"
    if summary["traces_removed"]:
        yield f"  removes  {units.counted(summary['traces_removed'], 'trace')} that the sources no longer hold"
    if summary["files_written"]:
        yield f"  wrote    {units.size(summary['bytes_written'])} in {units.counted(summary['files_written'], 'file')}"
    yield f"  decoder  {'C' if summary['decoder'] == 'c' else 'Python fallback (slow; install with a C compiler)'}"
    if rows and not summary["dry_run"]:
        family = declarations.table(
            max(rows, key=lambda name: (bool(declarations.table(name).family), rows[name]))
        ).family
        if view := FAMILIES[family].hints.first_view if family else "traces":
            yield f"Try: steplake query {shlex.quote(lake)} {view}"
        else:
            longest = max(runs, key=lambda run: run["steps"])["run"]
            yield f"Try: steplake explain {shlex.quote(lake)} --run {shlex.quote(longest)}"
