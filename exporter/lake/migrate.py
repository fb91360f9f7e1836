"""Bring a lake of format 1 or 2 to the present one. It is safe to kill, and to run twice at once.

Those formats stored each log file once, and kept labels only in the log. Their data files stay as they are.
"""

from collections.abc import Callable

from exporter.base.notices import notice
from exporter.base.threads import look_ahead
from exporter.base.units import counted
from exporter.lake import log, version
from exporter.lake.commit import record_labels
from exporter.lake.layout import FORMAT_VERSION, LOG
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage

_RUNS_BETWEEN_NOTICES = 500


def migrate(storage: Storage, write_views: Callable[[], None]) -> None:
    """The version is raised first, so that older releases refuse the lake from then on."""
    version.write(storage, version.MIGRATING)
    write_views()  # an older views.sql refuses it too
    paths = storage.paths_under(LOG)
    keys = sorted(log.logs_among(paths))
    if keys:
        notice(f"{storage.label}: migrating {counted(len(keys), 'run')} to lake format {FORMAT_VERSION}")
    for done, _ in enumerate(look_ahead(lambda key: _migrate_run(storage, key), keys, storage.threads), 1):
        if done % _RUNS_BETWEEN_NOTICES == 0:
            notice(f"{storage.label}: migrated {done:,} of {len(keys):,} runs")
    storage.delete([path for path in paths if path.endswith(".note")])  # which barred files from being exported
    version.write(storage, version.CURRENT)


def _migrate_run(storage: Storage, key: str) -> None:
    try:
        state = log.read_log(storage, RunState(key))
    except log.DamagedLogError:
        return  # every command reports it, and `repair` writes it in the present format
    record_labels(storage, state.key, state.head, state.labels)
    log.fold_log(storage, state)
