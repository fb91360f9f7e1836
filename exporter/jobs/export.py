"""The main job."""

from collections import defaultdict
from typing import Any

from exporter.jobs.inputs import Sources, check_positive, find_folders
from exporter.jobs.run_export import RunExport, Settings
from exporter.jobs.summary import Progress, Summary
from exporter.jobs.workers import start_workers
from exporter.lake.commit import clean_up
from exporter.lake.layout import path_key
from exporter.lake.root import Lake
from exporter.sources.discover import Folder
from exporter.sources.kinds import find_kind
from exporter.storage import Location, Options
from exporter.threads import map_all

_RUNS_AT_ONCE = 4


def export(
    sources: Sources,
    lake: Location,
    *,
    run: str | None = None,
    kind: str | None = None,
    steps_per_partition: int | None = None,
    dry_run: bool = False,
    strict: bool = False,
    replace: bool = False,
    storage_options: Options | None = None,
    source_options: Options | None = None,
    lake_options: Options | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Export what is new in the sources to the lake, and return the summary that `--json` prints.

    The arguments are the flags of `export-to-parquet`. `storage_options` go to fsspec for both
    sides; `source_options` and `lake_options` override them for one. `progress` is called with
    the bytes done and the bytes in all.

    A source that fails is listed under "problems" and makes "ok" false; the others are still
    exported. SteplakeError is raised if the arguments or the lake cannot be used.
    """
    check_positive(steps_per_partition=steps_per_partition, workers=workers)
    settings = Settings(run is not None, find_kind(kind) if kind else None, steps_per_partition, dry_run, replace)
    shared = dict(storage_options or {})
    summary = Summary(progress)
    target = Lake(lake, shared | dict(lake_options or {}), must_exist=False)
    with find_folders(sources, run, shared | dict(source_options or {}), summary) as folders:
        if replace and (summary.has_failed or not any(folder.files for folder in folders)):
            summary.add_problem(target.label, "failed", "nothing was replaced, since a source is missing or empty")
        else:
            _export_folders(target, folders, settings, summary, workers, scheduler)
    summary.warnings += target.warnings
    return summary.to_dict(target.label, dry_run, strict)


def _export_folders(
    lake: Lake,
    folders: list[Folder],
    settings: Settings,
    summary: Summary,
    count: int | None,
    scheduler: str | None,
) -> None:
    by_run: dict[str, list[Folder]] = defaultdict(list)
    for folder in folders:
        if folder.files:
            by_run[folder.run].append(folder)
    if not lake.exists and not settings.dry_run and not summary.has_failed:
        lake.prepare_for_writing()
    states = lake.states(by_run, on_damage=lambda message: summary.add_problem(lake.label, "failed", message))
    exports = [
        RunExport(lake, state, found, settings, summary)
        for run, found in by_run.items()
        if (state := states.pop(path_key(run), None))
    ]
    if busy := [export for export in exports if export.has_work]:
        threads = max(lake.store.storage.threads, *(found[0].files[0].storage.threads for found in by_run.values()))
        with start_workers(count, scheduler) as workers:
            map_all(lambda export: export.run(workers), busy, min(_RUNS_AT_ONCE, threads))
    roots = tuple(f"{folder.url}/" for folder in folders)
    for state in states.values():
        # Tidy runs whose sources have gone. Those fed from elsewhere may have a live job, so leave them.
        if not settings.dry_run and (not state.head or any(f"{url}/".startswith(roots) for url in state.folders)):
            clean_up(lake.store, state)
