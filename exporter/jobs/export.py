"""The main job."""

from collections import defaultdict
from collections.abc import Iterable

from exporter.base.threads import map_all
from exporter.base.units import listed
from exporter.families.registry import find_kind
from exporter.jobs.commit_loop import WriteOptions, commit_all, prepare
from exporter.jobs.inputs import Sources, check_positive, find_folders
from exporter.jobs.source_feed import SourceFeed
from exporter.jobs.summary import ExportResult, Progress, Summary
from exporter.jobs.workers import start_workers
from exporter.lake import log
from exporter.lake.commit import clean_up
from exporter.lake.labels import Labels, checked, set_labels
from exporter.lake.layout import path_key
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from exporter.sources.discover import Folder
from exporter.storage.filesystem import Location, Options

_RUNS_AT_ONCE = 4


def export(
    sources: Sources,
    lake: Location,
    *,
    run: str | None = None,
    labels: Labels | None = None,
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
) -> ExportResult:
    """Export what is new in the sources to the lake, and return the summary that `--json` prints.

    The arguments are the flags of `export-to-parquet`. `storage_options` go to fsspec for both
    sides; `source_options` and `lake_options` override them for one. `progress` is called with
    the bytes done and the bytes in all.

    A source that fails is listed under "problems" and makes "ok" false; the others are still
    exported. SteplakeError is raised if the arguments or the lake cannot be used.
    """
    check_positive(steps_per_partition=steps_per_partition, workers=workers)
    options, wanted = WriteOptions(steps_per_partition, dry_run, replace), find_kind(kind) if kind else None
    shared, new_labels = dict(storage_options or {}), checked(labels)
    summary = Summary(progress)
    target = Lake(lake, shared | dict(lake_options or {}), must_exist=False)
    with find_folders(sources, run, shared | dict(source_options or {}), summary) as folders:
        if replace and (summary.has_failed or not any(folder.files for folder in folders)):
            summary.add_problem(target.label, "failed", "nothing was replaced, since a source is missing or empty")
        else:
            if not target.exists and not dry_run and not summary.has_failed:
                prepare(target)
            by_run = _by_run(folders)
            states = target.states(by_run, on_damage=lambda why: summary.add_problem(target.label, "failed", why))
            feeds = [
                (
                    state,
                    SourceFeed(state, found, summary, options, wanted, may_merge=run is not None, labels=new_labels),
                )
                for name, found in by_run.items()
                if (state := states.pop(path_key(name), None))
            ]
            if busy := [(state, feed) for state, feed in feeds if feed.has_more(state) or state.markers]:
                threads = max(target.storage.threads, *(found[0].files[0].storage.threads for found in by_run.values()))
                with start_workers(workers, scheduler) as pool:
                    map_all(lambda pair: commit_all(target, *pair, options, pool), busy, min(_RUNS_AT_ONCE, threads))
            if new_labels and not dry_run and not any(feed.has_gained for _, feed in feeds):
                _label_unchanged_run(target, [state for state, _ in feeds], new_labels, summary)
            if not dry_run:
                _tidy_runs_without_sources(target, states.values(), folders)
    summary.warnings += target.warnings
    return summary.result(target.label, dry_run, strict)


def _by_run(folders: list[Folder]) -> dict[str, list[Folder]]:
    by_run: dict[str, list[Folder]] = defaultdict(list)
    for folder in folders:
        if folder.files:
            by_run[folder.run].append(folder)
    return by_run


def _label_unchanged_run(lake: Lake, states: list[RunState], labels: dict[str, str], summary: Summary) -> None:
    """Labels go with new traces, or else last night's runs would get tonight's commit. One run alone is meant."""
    states = [log.read_log(lake.storage, state) for state in states if state.files]
    if len(states) == 1 and not summary.has_failed:
        prepare(lake)
        (before,) = states
        set_labels(lake, before, labels)
        if changed := [key for key in labels if before.labels.get(key, labels[key]) != labels[key]]:
            summary.warnings.append(f"{before.run}: it gained no trace, yet its label {listed(changed)} was changed")
    else:
        summary.warnings.append("no run was labelled, since none gained a trace; `steplake label` labels old runs")


def _tidy_runs_without_sources(lake: Lake, states: Iterable[RunState], folders: list[Folder]) -> None:
    """Runs that are fed from elsewhere may have a live job, so they are left alone."""
    roots = tuple(f"{folder.url}/" for folder in folders)
    for state in states:
        if not state.head or any(f"{url}/".startswith(roots) for url in state.folders):
            clean_up(lake.storage, state)
