"""The `export` function: export sources to a lake."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from exporter.base.units import listed
from exporter.families.inputs import InputKind
from exporter.families.registry import find_kind
from exporter.jobs.archive_index import ArchiveIndex
from exporter.jobs.commit_loop import WriteOptions, prepare, prepare_store
from exporter.jobs.delegation import delegate_reading
from exporter.jobs.inputs import Sources, check_positive, find_folders
from exporter.jobs.run_names import RunNames
from exporter.jobs.runs import Exporting, RunExport
from exporter.jobs.source_feed import SourceFeed
from exporter.jobs.summary import ExportResult, Progress, Summary
from exporter.jobs.workers import start_workers
from exporter.lake import log, merges
from exporter.lake.commit import clean_up
from exporter.lake.labels import Labels, checked, set_labels
from exporter.lake.layout import PUBLISHED, path_key
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from exporter.sources.discover import Folder
from exporter.storage.deadline import with_timeout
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
    refresh: bool = False,
    storage_options: Options | None = None,
    source_options: Options | None = None,
    lake_options: Options | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    progress: Progress | None = None,
) -> ExportResult:
    """Export what is new in the sources to the lake, and return the summary that `--json` prints.

    The arguments are the flags of `export-to-parquet`. `storage_options` go to fsspec for both the sources and the
    lake; `source_options` and `lake_options` override them for one of the two. `progress` is called with the bytes done
    and the bytes in all.

    A source that fails is listed under "problems" and makes "ok" false; the others are still exported. SteplakeError is
    raised if the arguments or the lake cannot be used.
    """
    check_positive(steps_per_partition=steps_per_partition, workers=workers)
    options, wanted = WriteOptions(steps_per_partition, dry_run, replace), find_kind(kind) if kind else None
    shared, new_labels = with_timeout(storage_options, timeout), checked(labels)
    summary = Summary(progress)
    target = Lake(lake, shared | dict(lake_options or {}), must_exist=False)
    for_sources = shared | dict(source_options or {})
    index = ArchiveIndex(target.storage if target.exists and not replace else None)
    with find_folders(sources, run, for_sources, summary, partial(_names_a_run, target), index) as folders:
        if replace and (summary.has_failed or not any(folder.files for folder in folders)):
            summary.add_problem(target.label, "failed", "nothing was replaced, since a source is missing or empty")
        else:
            is_new = not target.exists and not summary.has_failed
            if (is_new or target.needs_migration) and not dry_run:
                prepare_store(target)
            job = _Job(target, summary, options, wanted, new_labels, run is not None, workers, scheduler)
            runs, others = job.export_all(folders)
            summary.warnings += (f"{one.feed.run}: {merges.ADVICE}" for one in runs if merges.is_due(one.state))
            if not dry_run:
                if is_new:  # create the lake even if nothing was exported
                    prepare(target)
                if new_labels and not any(one.feed.has_gained for one in runs):
                    _label_unchanged_run(target, runs, new_labels, summary)
                states = [*(one.state for one in runs), *_tidy_runs_without_sources(target, others, folders)]
                if target.exists:
                    index.save(target.storage)
                if refresh:
                    _refresh(target, [one.state for one in runs if one.state.files], summary)
                for error in target.publish() if refresh else target.publish(job.heads, states):
                    summary.add_problem(target.storage.url(PUBLISHED), "failed", error)
    summary.warnings += target.warnings
    return summary.result(target.label, dry_run, strict)


def _names_a_run(lake: Lake, link: str) -> bool:
    """Return whether a run is named after this symbolic link, as the first release named runs.

    Such a run keeps its name until the link moves. Otherwise its traces would be exported again as a second run.
    """
    folders = log.read_log(lake.storage, RunState(path_key(os.path.basename(link)))).folders
    return link in folders and (len(folders) == 1 or os.path.realpath(link) in folders)


@dataclass
class _Job:
    lake: Lake
    summary: Summary
    options: WriteOptions
    kind: InputKind | None
    labels: dict[str, str]
    may_merge: bool
    workers: int | None
    scheduler: str | None
    heads: dict[str, int] = field(default_factory=dict)  # each run's newest entry number when the job began

    def export_all(self, folders: list[Folder]) -> tuple[list[RunExport], list[RunState]]:
        """Return the runs that the folders feed, and the other runs that were read on the way.

        Of several new folders with one name, the first is exported, and only then are the others' runs named.
        """
        done: dict[str, RunExport] = {}
        others: dict[str, RunState] = {}
        waiting = [folder for folder in folders if folder.files]
        while True:
            taken = self.summary.grown_runs if self.options.dry_run else ()
            names = RunNames(self.lake, self.summary, self.kind, self.options.replace, taken)
            names.assign(waiting, self.may_merge)
            self.heads = {key: listing.head for key, listing in names.listings.items()}
            runs = [self._run(name, names.states[path_key(name)], found) for name, found in names.by_run.items()]
            self._export(runs)
            for one in runs:
                if (earlier := done.get(one.state.key)) and earlier.feed.has_gained:
                    one.feed.has_gained = True
                done[one.state.key] = one
            others |= names.states
            if not (waiting := [*(folder for one in runs for folder in one.feed.displaced), *names.deferred]):
                return list(done.values()), [state for key, state in others.items() if key not in done]

    def _run(self, name: str, state: RunState, folders: list[Folder]) -> RunExport:
        # Replace a run only once in a job, or a further folder would remove the traces that were just written.
        options = self.options._replace(replace=False) if name in self.summary.grown_runs else self.options
        feed = SourceFeed(
            self.lake, name, state, folders, self.summary, options, self.kind, self.may_merge, self.labels
        )
        return RunExport(state, feed)

    def _export(self, runs: list[RunExport]) -> None:
        if not (busy := [one for one in runs if one.feed.pending or one.state.write_markers or one.state.at_risk]):
            return
        storage = self.lake.storage
        threads = max([storage.threads, *(file.storage.threads for one in busy for file in one.feed.pending[:1])])
        with start_workers(self.workers, self.scheduler, storage.deadline.seconds) as pool:
            is_delegated = pool.are_remote and delegate_reading([one.feed for one in busy], pool, self.summary)
            at_once = max(_RUNS_AT_ONCE, pool.count if is_delegated else 0)
            Exporting(self.lake, pool, self.summary).run_all(busy, min(at_once, threads))


def _label_unchanged_run(lake: Lake, runs: list[RunExport], labels: dict[str, str], summary: Summary) -> None:
    """Add the labels although no run gained a trace, but only if the sources are one run. Its existing labels stay.

    Otherwise labels go only with new traces, so that last night's runs do not get tonight's commit.
    """
    runs = [one for one in runs if one.state.files]
    if len(runs) == 1 and not summary.has_failed:
        prepare(lake)
        before = log.read_log(lake.storage, runs[0].state)
        new = {key: value for key, value in labels.items() if key not in before.labels}
        runs[0].state = set_labels(lake, before, new)
        if kept := [key for key in labels if before.labels.get(key, labels[key]) != labels[key]]:
            summary.warnings.append(
                f"{before.run}: it gained no trace, so its label {listed(kept)} was kept; `steplake label` changes it"
            )
    else:
        summary.warnings.append("no run was labelled, since none gained a trace; `steplake label` labels old runs")


def _refresh(lake: Lake, states: list[RunState], summary: Summary) -> None:
    from exporter.upkeep.refresh import refresh_runs  # late: it loads Arrow

    if states and (errors := refresh_runs(lake, states, [])["errors"]):
        summary.add_problem(lake.label, "failed", "; ".join(errors))


def _tidy_runs_without_sources(lake: Lake, states: Iterable[RunState], folders: list[Folder]) -> Iterator[RunState]:
    """Clean up after dead jobs in the runs under these folders. Other runs may have a live job, so are skipped."""
    roots = tuple(f"{url}/" for folder in folders for url in (folder.url, folder.real_url))
    for state in states:
        if state.write_markers and (not state.head or any(f"{url}/".startswith(roots) for url in state.folders)):
            with suppress(log.DamagedLogError):  # `verify` reports it
                yield clean_up(lake.storage, state)[0]
