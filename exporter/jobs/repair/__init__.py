"""Repair a lake's logs and files.

`repair` rebuilds a log from the data files, with no need for sources. It counts each trace's rows, and treats a trace
that lacks some as damaged. Traces from older releases have no row count, so `repair` exports those again, and warns of
any whose source is gone.

For a damaged file, `repair` exports all of the file's traces again in full, recognising each by its content. If one has
no source, the file is left as it is, since part of a trace would give wrong numbers. `--discard` then removes those
traces from every table, and an export adds them again if their sources turn up.
"""

import os
from collections.abc import Iterable
from typing import TypedDict

from exporter.base import units
from exporter.base.errors import SteplakeError
from exporter.derived import derive_again, is_derived
from exporter.jobs.repair.files import Restoring
from exporter.jobs.repair.sources import SourceFinder
from exporter.jobs.superseded import remove_superseded
from exporter.lake import log
from exporter.lake.commit import clean_up, rewrite
from exporter.lake.delta.check import check
from exporter.lake.delta.publish import forget_published
from exporter.lake.inventory import damaged_log_copies, data_among, faulty_files
from exporter.lake.layout import PUBLISHED, path_key
from exporter.lake.rebuild import mended
from exporter.lake.root import Lake, is_glob
from exporter.sources.discover import discover
from exporter.storage.filesystem import Location, Options
from exporter.tables import declarations
from exporter.upkeep.prepare import UPKEEP


class RepairedRun(TypedDict):
    run: str
    log_rebuilt: bool
    log_copied: bool  # a log file was damaged or lost, but its other copy was intact
    files_taken_back: int  # data files that the log had lost
    files_restored: int
    traces_completed: int  # exported again, since their files may have been lost along with the log
    traces_discarded: int
    unrestored: list[str]  # paths


class Repair(TypedDict):
    ok: bool
    dry_run: bool
    checked: int  # runs
    runs: list[RepairedRun]  # the runs that had something wrong
    republished: list[str]  # the tables whose Delta logs were wrong
    errors: list[str]
    warnings: list[str]


def repair(
    lake: Location,
    *,
    run: str | None = None,
    sources: Iterable[Location] = (),
    discard: bool = False,
    dry_run: bool = False,
    storage_options: Options | None = None,
    source_options: Options | None = None,
) -> Repair:
    """Rebuild damaged logs, and write damaged or missing files again from the sources that remain.

    `sources` are further places to look, if the source files have moved. What cannot be restored is left as it is, is
    listed under "errors" and makes "ok" false, unless `discard` allows removing the traces that it held.
    """
    opened = Lake(lake, storage_options, for_repair=True)
    options = {**(storage_options or {}), **(source_options or {})}
    places = [sources] if isinstance(sources, str | os.PathLike) else sources
    finder = SourceFinder([folder for place in places for folder in discover(place, None, options)], options)
    keys = _keys(opened, run)
    if opened.lacks_version:
        opened.warnings.append(f"the lake's version file {'would be' if dry_run else 'was'} written again")
    if not dry_run:
        opened.prepare_for_writing(UPKEEP)
    runs, errors = [], list[str]()
    for key in keys:
        try:
            if done := _repair_run(opened, key, finder, discard, dry_run, errors):
                runs.append(done)
        except SteplakeError as error:
            errors.append(str(error))
    tables = [] if opened.needs_migration else _repair_published(opened, dry_run, errors)
    return Repair(
        ok=not errors,
        dry_run=dry_run,
        checked=len(keys),
        runs=runs,
        republished=tables,
        errors=errors,
        warnings=opened.warnings,
    )


def _repair_published(lake: Lake, dry_run: bool, errors: list[str]) -> list[str]:
    """Publish the repaired runs and rewrite the damaged Delta logs. Return the names of the damaged logs."""
    found = set[str]()
    for _ in range(2):  # only published runs can be checked, so check again after publishing
        damaged = check(lake.storage, lake.states(on_damage=lambda _: None).values()).damaged
        found.update(damaged)
        if dry_run:
            break
        if PUBLISHED in damaged:
            forget_published(lake.storage)
        if failures := lake.publish(restart=[table for table in damaged if table != PUBLISHED]):
            errors += failures
            break
    return sorted(found)


def _keys(lake: Lake, run: str | None) -> list[str]:
    """Return the keys of the runs to repair. Data files count too, since a run may have lost its whole log."""
    paths = lake.all_paths()
    keys = {*data_among(paths), *log.logs_among(paths)}
    if run is None:
        return sorted(keys)
    if named := keys & {run, path_key(run)}:  # errors about a damaged log give only the run's key
        return sorted(named)
    if is_glob(run):
        return [state.key for state in lake.whole_runs(run)]
    raise lake.no_such_run(run)


def _repair_run(
    lake: Lake, key: str, finder: SourceFinder, discard: bool, dry_run: bool, errors: list[str]
) -> RepairedRun | None:
    storage, rebuilt = lake.storage, mended(lake.storage, key, dry_run)
    state, name = rebuilt.state, rebuilt.state.run or key
    damaged = faulty_files(storage, state, may_have_changed=not (dry_run and rebuilt.lost_entries))
    remade = {path for path in damaged if _is_made_from_facts(state.files[path].place.table)}
    needs_copy = bool(damaged_log_copies(storage, log.list_logs(storage, key)[key]))
    needs_copy = not rebuilt.lost_entries and (needs_copy or (bool(state.at_risk) and not lake.needs_migration))
    is_damaged = bool(damaged or rebuilt.lost_entries or needs_copy)
    restoring = Restoring(storage, finder, damaged, remade, rebuilt.traces, discard, bool(rebuilt.lost_entries))
    if dry_run and is_damaged:
        restoring.plan(state, None)
    elif is_damaged:
        state = rewrite(storage, state, lambda attempt: restoring.plan(attempt.state, attempt), once=True)
        if rebuilt.lost_entries and not restoring.unrestored:
            state = rewrite(storage, state, remove_superseded)
        if not restoring.unrestored:
            state = derive_again(storage, state, always=bool(remade))
        if needs_copy or state.head > rebuilt.state.head:
            has_leftovers = bool(rebuilt.lost_entries) and not restoring.unrestored  # files that the lost log had kept
            log.fold_log(storage, clean_up(storage, state, always=has_leftovers)[0])
    if unchecked := restoring.doubtful - restoring.exported:
        traces = units.counted(len(unchecked), "trace")
        lake.warnings.append(f"{name}: without the sources of {traces}, nothing can tell if files went with the log")
    if restoring.unrestored:
        errors.append(
            f"{name}: {units.counted(len(restoring.unrestored), 'file')} cannot be restored{restoring.obstacle}"
        )
    done = RepairedRun(
        run=name,
        log_rebuilt=bool(rebuilt.lost_entries),
        log_copied=needs_copy,
        files_taken_back=len(rebuilt.taken_back),
        files_restored=len(restoring.restored) + (0 if restoring.unrestored else len(remade)),
        traces_completed=len(restoring.doubtful & restoring.exported),
        traces_discarded=len(restoring.discarded),
        unrestored=sorted(restoring.unrestored),
    )
    return done if is_damaged else None


def _is_made_from_facts(table: str) -> bool:
    """Return whether a table can be derived again from stored facts, with no source."""
    return table != "traces" and is_derived(table) and not declarations.holds_facts(table)
