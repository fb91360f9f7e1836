"""Commands that maintain a lake: status, refresh, compact, verify, repair, label and drop."""

import shlex
import sys
from collections.abc import Mapping
from typing import Any

import click

import exporter
from exporter.base import units
from exporter.base.text import printable
from exporter.cli.common import (
    Command,
    fsspec_option,
    json_option,
    parse_labels,
    print_json,
    run_option,
    storage_option,
    warn,
)
from exporter.cli.table import print_table
from exporter.storage.credentials import redact

_grace_option = click.option(
    "--grace",
    metavar="TIME",
    help="Keep replaced files this long, for queries under way, such as 0s or 1d.  [default: 6h]",
)


@click.command(cls=Command)
@click.argument("lake")
@json_option
@storage_option
def status(lake: str, as_json: bool, storage_options: dict[str, Any]) -> None:
    """Show each run's steps, rows and bytes, the sources that failed and doubtful profiles.

    \b
    Example:
      steplake status lake/
    """
    found = exporter.status(lake, storage_options=storage_options)
    if not as_json:
        columns = ["run", "traces", "first_step", "last_step", "rows", "files", "bytes", "log_entries"]
        runs = [{**run, "rows": sum(run["rows"].values())} for run in found["runs"]]
        print_table(columns, [[run[column] for column in columns] for run in runs])
    lines = [f"dropped: {run}" for run in found["dropped"]]
    lines += [f"{p['status'].replace('_', ' ')}: {p['source']}: {p['message']}" for p in found["problems"]]
    lines += dict.fromkeys(f"doubtful: {p['run']}: {p['message']}" for p in found["recording_problems"])
    _finish(found, as_json, *lines)


@click.command(cls=Command)
@click.argument("lake")
@run_option("Only this run, or those that a glob matches.")
@_grace_option
@json_option
@storage_option
def refresh(lake: str, as_json: bool, **options: Any) -> None:
    """Derive again, by the present rules, what an older release derived. The sources are not needed.

    \b
    Example:
      steplake refresh lake/
    """
    done = exporter.refresh(lake, **options)
    _finish(
        done,
        as_json,
        f"Refreshed {units.counted(len(done['refreshed']), 'run')}; {done['up_to_date']:,} needed nothing",
    )


@click.command(cls=Command)
@click.argument("lake")
@run_option("Only this run, or those that a glob matches.")
@_grace_option
@json_option
@storage_option
def compact(lake: str, as_json: bool, **options: Any) -> None:
    """Merge small partitions, delete what dead jobs left and fold the log.

    \b
    Example:
      steplake compact s3://lake/
    """
    done = exporter.compact(lake, **options)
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
    found = exporter.verify(lake, storage_options=storage_options)
    kinds = {"missing": found["missing"], "damaged": found["damaged"], "stray": found["stray"]}
    lines = [f"{kind}: {path}" for kind, paths in kinds.items() for path in paths]
    counts = ", ".join(f"{len(paths):,} {kind}" for kind, paths in kinds.items())
    lines.append(f"Checked {units.counted(found['files'], 'file')}: {counts}")
    _finish(found, as_json, *lines, *([] if found["ok"] else [f"Try: steplake repair {shlex.quote(redact(lake))}"]))


@click.command(cls=Command)
@click.argument("lake")
@run_option("Only this run, or those that a glob matches.")
@click.option("--source", "sources", metavar="PATH", multiple=True, help="Also look here for sources. Repeatable.")
@click.option(
    "--discard", is_flag=True, help="Remove the traces that cannot be restored, so that the rest can be read."
)
@click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
@json_option
@storage_option
@fsspec_option("source", "The same, for the sources only.")
def repair(lake: str, as_json: bool, **options: Any) -> None:
    """Rebuild damaged logs, and restore damaged files from the sources that remain.

    It exits 1 if something cannot be restored, and leaves that as it is.

    \b
    Example:
      steplake repair lake/ --dry-run
    """
    done = exporter.repair(lake, **options)
    lines = []
    for run in done["runs"]:
        deeds = []
        if run["log_rebuilt"]:
            deeds.append(f"log rebuilt, {units.counted(run['files_taken_back'], 'file')} taken back")
        if run["log_copied"]:
            deeds.append("log restored from its copy")
        if run["files_restored"]:
            verb = "replaced" if run["traces_discarded"] else "restored"
            deeds.append(f"{units.counted(run['files_restored'], 'file')} {verb}")
        if run["traces_completed"]:
            deeds.append(f"{units.counted(run['traces_completed'], 'trace')} exported again")
        if run["traces_discarded"]:
            deeds.append(f"{units.counted(run['traces_discarded'], 'trace')} discarded")
        if run["unrestored"]:
            deeds.append(f"{units.counted(len(run['unrestored']), 'file')} left damaged")
        lines.append(f"{run['run']}: {', '.join(deeds) or 'mended by another job'}")
    if done["republished"]:
        lines.append(f"Delta logs written again: {units.listed(done['republished'])}")
    outcome = "not all is mended" if not done["ok"] else "all is mended" if lines else "nothing is damaged"
    if done["dry_run"]:
        lines, outcome = [f"(dry run) {line}" for line in lines], "nothing was changed"
    _finish(done, as_json, *lines, f"Checked {units.counted(done['checked'], 'run')}: {outcome}")


@click.command(cls=Command)
@click.argument("lake")
@click.argument("labels", metavar="[KEY=VALUE]...", nargs=-1, callback=parse_labels)
@run_option("The run, or a glob over several.", required=True)
@json_option
@storage_option
def label(lake: str, labels: dict[str, str], as_json: bool, **options: Any) -> None:
    """Set labels on a run, and print all that it has. An empty value removes a label.

    \b
    Example:
      steplake label lake/ --run nightly-12 commit=4f2a9c1 batch_size=256
    """
    done = exporter.label(lake, labels, **options)
    _finish(done, as_json, *(f"{run['run']}: {units.pairs(run['labels']) or 'no labels'}" for run in done["runs"]))


@click.command(cls=Command)
@click.argument("lake")
@run_option("The run to remove, or a glob over several.")
@click.option("--older-than", metavar="AGE", help="Only runs last recorded this long ago, such as 12h, 30d or 8w.")
@click.option("--dry-run", is_flag=True, help="Say what would be removed, and write nothing.")
@json_option
@storage_option
def drop(lake: str, as_json: bool, **options: Any) -> None:
    """Remove runs by name or by age. Later exports add only their new steps, unless given --replace.

    \b
    Examples:
      steplake drop lake/ --run old-experiment
      steplake drop lake/ --older-than 30d --run 'pr-*'
    """
    done = exporter.drop(lake, **options)
    lines = [
        f"{'Would drop' if done['dry_run'] else 'Dropped'} {run['run']}: {units.counted(run['rows'], 'row')} in "
        f"{units.counted(run['files'], 'file')}, {units.size(run['bytes'])}"
        + (f", last recorded on {run['last_recorded_at'][:10]}" if run["last_recorded_at"] else "")
        for run in done["runs"]
    ]
    _finish(done, as_json, *(lines or ["Nothing to drop"]))


def _finish(result: Mapping[str, Any], as_json: bool, *lines: str) -> None:
    for level in ("warning", "error"):
        for text in result.get(f"{level}s", ()):
            warn(text, level)
    if as_json:
        print_json(result)
    elif lines:
        click.echo("\n".join(map(printable, lines)))
    sys.exit(0 if result.get("ok", True) else 1)
