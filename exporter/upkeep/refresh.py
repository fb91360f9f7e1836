"""Bring up to date all that a lake makes from its facts."""

from typing import TypedDict

from exporter.base.errors import SteplakeError
from exporter.lake.commit import clean_up, fold_if_due
from exporter.lake.root import Lake, noting
from exporter.lake.state import RunState
from exporter.sql.outdated import outdated_tables
from exporter.sql.script import views_script
from exporter.sql.stored import has_answers
from exporter.storage.filesystem import Location, Options
from exporter.upkeep.answers import store_answers
from exporter.upkeep.derived import derive_again


class Refreshed(TypedDict):
    ok: bool
    refreshed: list[str]
    up_to_date: int
    errors: list[str]
    warnings: list[str]


def refresh(lake: Location, *, run: str | None = None, storage_options: Options | None = None) -> Refreshed:
    """Bring the derived data and the stored answers of one run, or of all, up to date. The sources are not needed.

    A run that cannot be refreshed is listed under "errors", and makes "ok" false.
    """
    opened = Lake(lake, storage_options)
    errors: list[str] = []
    states = opened.whole_runs(run) if run else list(opened.states(on_damage=noting(errors)).values())
    return refresh_runs(opened, states, errors)


def refresh_runs(lake: Lake, states: list[RunState], errors: list[str]) -> Refreshed:
    lake.prepare_for_writing(views_script)
    derived, ready = [], []
    for state in states:
        try:
            if outdated_tables(state.files.values()):
                state = derive_again(lake.storage, state)
                derived.append(state.run)
            state, _ = clean_up(lake.storage, state)
            fold_if_due(lake.storage, state)
            ready.append(state)
        except SteplakeError as error:
            errors.append(str(error))
    stored = store_answers(lake, ready)
    errors += stored.errors
    return Refreshed(
        ok=not errors,
        refreshed=sorted({*derived, *stored.runs}),
        up_to_date=sum(map(has_answers, ready)),
        errors=errors,
        warnings=lake.warnings,
    )
