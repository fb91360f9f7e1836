"""Commands that look after a lake: status, compact, verify and drop."""

import sys
from typing import Any

import click

from exporter import units
from exporter.cli import output
from exporter.cli.common import Command, json_option, print_json, printable, storage_option, warn


@click.command(cls=Command)
@click.argument("lake")
@json_option
@storage_option
def status(lake: str, as_json: bool, storage_options: dict[str, Any]) -> None:
    """Show each run's steps, rows and bytes, and the sources that failed.

    \b
    Example:
      steplake status lake/
    """
    from exporter.lake import audit
    from exporter.lake.root import Lake

    found = audit.status(Lake(lake, storage_options))
    if not as_json:
        columns = ["run", "traces", "first_step", "last_step", "rows", "files", "bytes", "log_entries"]
        runs = [run | {"rows": sum(run["rows"].values())} for run in found["runs"]]
        output.print_table(columns, [[run[column] for column in columns] for run in runs])
    lines = [f"dropped: {run}" for run in found["dropped"]]
    lines += [f"{p['status'].replace('_', ' ')}: {p['source']}: {p['message']}" for p in found["problems"]]
    _finish(found, as_json, *lines)


@click.command(cls=Command)
@click.argument("lake")
@click.option("--run", metavar="NAME", help="Only this run.")
@json_option
@storage_option
def compact(lake: str, run: str | None, as_json: bool, storage_options: dict[str, Any]) -> None:
    """Merge small partitions, delete what dead jobs left, and fold the log.

    \b
    Example:
      steplake compact s3://lake/
    """
    from exporter.lake import compact as compaction
    from exporter.lake.root import Lake

    done = compaction.compact(Lake(lake, storage_options), run)
    _finish(
        done,
        as_json,
        f"Compacted {units.counted(done['runs'], 'run')} "
        f"from {done['files_before']:,} files to {done['files_after']:,}; "
        f"log entries folded: {done['log_entries_folded']:,}; leftover files deleted: {done['garbage_deleted']:,}",
    )


@click.command(cls=Command)
@click.argument("lake")
@json_option
@storage_option
def verify(lake: str, as_json: bool, storage_options: dict[str, Any]) -> None:
    """Check every file against the log. Exit 1 if any is missing or damaged.

    \b
    Example:
      steplake verify lake/
    """
    from exporter.lake import audit
    from exporter.lake.root import Lake

    found = audit.verify(Lake(lake, storage_options))
    kinds = ("missing", "damaged", "stray")
    lines = [f"{kind}: {path}" for kind in kinds for path in found[kind]]
    counts = ", ".join(f"{len(found[kind]):,} {kind}" for kind in kinds)
    _finish(found, as_json, *lines, f"Checked {units.counted(found['files'], 'file')}: {counts}")


@click.command(cls=Command)
@click.argument("lake")
@click.option("--run", metavar="NAME", required=True, help="The run to remove.")
@json_option
@storage_option
def drop(lake: str, run: str, as_json: bool, storage_options: dict[str, Any]) -> None:
    """Remove a run. Later exports add only its new steps, unless given --replace.

    \b
    Example:
      steplake drop lake/ --run old-experiment
    """
    from exporter.lake import compact as compaction
    from exporter.lake.root import Lake

    done = compaction.drop(Lake(lake, storage_options), run)
    _finish(
        done,
        as_json,
        f"Dropped {run}: {units.counted(done['rows'], 'row')} in {units.counted(done['files'], 'file')}",
    )


def _finish(result: dict[str, Any], as_json: bool, *lines: str) -> None:
    for level in ("warning", "error"):
        for text in result.get(f"{level}s", ()):
            warn(text, level)
    if as_json:
        print_json(result)
    elif lines:
        click.echo("\n".join(map(printable, lines)))
    sys.exit(0 if result.get("ok", True) else 1)
