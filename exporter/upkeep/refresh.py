"""Bring up to date all that a lake makes from its facts."""

from typing import TypedDict

from exporter.base.errors import SteplakeError
from exporter.derived import derive_again, is_outdated
from exporter.lake import log
from exporter.lake.commit import clean_up, fold_if_due
from exporter.lake.root import Lake, noting
from exporter.lake.state import RunState
from exporter.storage.filesystem import Location, Options
from exporter.upkeep.prepare import UPKEEP


class Refreshed(TypedDict):
    ok: bool
    refreshed: list[str]
    up_to_date: int
    errors: list[str]
    warnings: list[str]


def refresh(lake: Location, *, run: str | None = None, storage_options: Options | None = None) -> Refreshed:
    """Derive again, in one run or in all, what older rules derived. The sources are not needed.

    A run that cannot be refreshed is listed under "errors", and makes "ok" false.
    """
    opened = Lake(lake, storage_options)
    errors: list[str] = []
    states = opened.whole_runs(run) if run else list(opened.states(on_damage=noting(errors)).values())
    return refresh_runs(opened, states, errors)


def refresh_runs(lake: Lake, states: list[RunState], errors: list[str]) -> Refreshed:
    has_migrated = lake.needs_migration
    lake.prepare_for_writing(UPKEEP)
    outdated, ready = [state.run for state in states if is_outdated(state)], []
    for state in states:
        try:
            state = derive_again(lake.storage, log.read_log(lake.storage, state) if has_migrated else state)
            fold_if_due(lake.storage, clean_up(lake.storage, state)[0])
            ready += [state.run] * bool(state.files)
        except SteplakeError as error:
            errors.append(str(error))
    refreshed = sorted(set(outdated).intersection(ready))
    return Refreshed(ok=not errors, refreshed=refreshed, up_to_date=len(ready), errors=errors, warnings=lake.warnings)
