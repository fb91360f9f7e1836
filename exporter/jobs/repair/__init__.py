"""Mend a lake's logs and files."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TypedDict

from exporter.base import units
from exporter.base.errors import SteplakeError
from exporter.jobs.lesser_copies import remove_lesser_copies
from exporter.jobs.repair.after_rebuild import Completing, claim_folders
from exporter.jobs.repair.files import Restoring
from exporter.jobs.repair.sources import Originals
from exporter.lake import log
from exporter.lake.commit import Attempt, clean_up, rewrite
from exporter.lake.inventory import data_among, faulty_files
from exporter.lake.layout import path_key
from exporter.lake.rebuild import mended
from exporter.lake.records import Answers, Entry
from exporter.lake.root import Lake, is_glob
from exporter.lake.state import RunState
from exporter.sql.outdated import outdated_tables
from exporter.sql.script import views_script
from exporter.storage.filesystem import Location, Options


class RepairedRun(TypedDict):
    run: str
    log_rebuilt: bool
    files_taken_back: int  # that the log had lost
    files_restored: int
    traces_completed: int  # that had lost files along with it
    traces_discarded: int
    answers_forgotten: bool
    unrestored: list[str]  # paths


class Repair(TypedDict):
    ok: bool
    dry_run: bool
    checked: int  # runs
    runs: list[RepairedRun]  # those that had something wrong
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

    `sources` are further places to look, if they have moved. What cannot be restored is left as it is, is
    listed under "errors" and makes "ok" false, unless `discard` allows removing the traces that it held.
    """
    opened = Lake(lake, storage_options, for_repair=True)
    originals = Originals(sources, {**(storage_options or {}), **(source_options or {})})
    keys = _keys(opened, run)
    if opened.lacks_version:
        opened.warnings.append(f"the lake's version file {'would be' if dry_run else 'was'} written again")
    if not dry_run:
        opened.prepare_for_writing(views_script)
    runs, errors = [], list[str]()
    for key in keys:
        try:
            if done := _repair_run(opened, key, originals, discard, dry_run, errors):
                runs.append(done)
        except SteplakeError as error:
            errors.append(str(error))
    return Repair(ok=not errors, dry_run=dry_run, checked=len(keys), runs=runs, errors=errors, warnings=opened.warnings)


def _keys(lake: Lake, run: str | None) -> list[str]:
    """A run that has lost its whole log is known only by its files."""
    paths = lake.all_paths()
    keys = {*data_among(paths), *log.logs_among(paths)}
    if run is None:
        return sorted(keys)
    if named := keys & {run, path_key(run)}:  # messages about a damaged log know only its key
        return sorted(named)
    if is_glob(run):
        return [state.key for state in lake.whole_runs(run)]
    raise lake.no_such_run(run)


def _repair_run(
    lake: Lake, key: str, originals: Originals, discard: bool, dry_run: bool, errors: list[str]
) -> RepairedRun | None:
    storage, rebuilt = lake.storage, mended(lake.storage, key, dry_run)
    state, name = rebuilt.state, rebuilt.state.run or key
    damaged = faulty_files(storage, state, may_have_changed=not (dry_run and rebuilt.lost_entries))
    if lost_answers := state.answers.paths & damaged.keys():
        state = state if dry_run else rewrite(storage, state, partial(_forget_answers, lost_answers))
    restoring, completing = Restoring(storage, originals, damaged, discard), Completing(originals, rebuilt.traces)
    if dry_run:
        restoring.plan(state, None)
    elif damaged or rebuilt.lost_entries:
        state = rewrite(storage, state, lambda attempt: restoring.plan(attempt.state, attempt))
        if rebuilt.lost_entries and not restoring.unrestored:
            state = rewrite(storage, rewrite(storage, state, claim_folders), completing.plan)
            state = rewrite(storage, state, remove_lesser_copies)
        log.fold_log(storage, clean_up(storage, state)[0])
    if state.notes and not dry_run:
        storage.delete(state.notes)
        lake.warnings.append(f"{name}: the next export will try any file again that ran out of memory")
    if rebuilt.lost_entries:
        lake.warnings += (f"{name}: {doubt}" for doubt in _doubts(state, completing))
    if restoring.unrestored:
        errors.append(
            f"{name}: {units.counted(len(restoring.unrestored), 'file')} cannot be restored without "
            f"{restoring.needed}. Give --source if they have moved, or --discard to remove just those traces"
        )
    done = RepairedRun(
        run=name,
        log_rebuilt=bool(rebuilt.lost_entries),
        files_taken_back=len(rebuilt.taken_back),
        files_restored=len(restoring.restored),
        traces_completed=len(completing.completed),
        traces_discarded=len(restoring.discarded),
        answers_forgotten=bool(lost_answers),
        unrestored=restoring.unrestored,
    )
    return done if damaged or rebuilt.lost_entries else None


def _forget_answers(damaged: set[str], attempt: Attempt) -> Entry | None:
    return Entry(attempt.state.run, answers=Answers()) if damaged & attempt.state.answers.paths else None


def _doubts(state: RunState, completing: Completing) -> Iterator[str]:
    yield "a label or a drop that only the lost part of its log held cannot be restored"
    if completing.unchecked:
        traces = units.counted(len(completing.unchecked), "trace")
        yield f"no source is left of {traces}, so nothing can tell whether files were lost along with the log"
    if outdated_tables(state.files.values()):
        yield "only the log knew which rules its steps follow; run `steplake refresh`"
