"""Bring a lake's derived tables up to date."""

from datetime import timedelta
from typing import TypedDict

from exporter.base import units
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


def refresh(
    lake: Location,
    *,
    run: str | None = None,
    grace: str | timedelta | None = None,
    storage_options: Options | None = None,
) -> Refreshed:
    """Recompute the tables that older rules derived, in one run or in all. The sources are not needed.

    The replaced files stay for `grace`, as in `compact`. A run that cannot be refreshed is listed under "errors", and
    makes "ok" false.
    """
    grace_seconds = None if grace is None else units.seconds_in(grace, "grace period")
    opened = Lake(lake, storage_options)
    errors: list[str] = []
    states = opened.whole_runs(run) if run else list(opened.states(on_damage=noting(errors)).values())
    done = refresh_runs(opened, states, errors, grace_seconds)
    errors += opened.publish()
    done["ok"] = not errors
    return done


def refresh_runs(
    lake: Lake, states: list[RunState], errors: list[str], grace_seconds: float | None = None
) -> Refreshed:
    has_migrated = lake.needs_migration
    lake.prepare_for_writing(UPKEEP)
    outdated, ready = [state.run for state in states if is_outdated(state)], []
    for state in states:
        try:
            state = log.read_log(lake.storage, state) if has_migrated else state
            state = derive_again(lake.storage, state, grace_seconds=grace_seconds)
            fold_if_due(lake.storage, clean_up(lake.storage, state)[0])
            if state.files:
                ready.append(state.run)
        except SteplakeError as error:
            errors.append(str(error))
    refreshed = sorted(set(outdated).intersection(ready))
    up_to_date = len(ready) - len(refreshed)
    return Refreshed(ok=not errors, refreshed=refreshed, up_to_date=up_to_date, errors=errors, warnings=lake.warnings)
