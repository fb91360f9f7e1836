"""Feed one run from its source files: read what its log lacks, and report each file's outcome."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from exporter.base.errors import MissingFileError, SteplakeError, StorageError
from exporter.base.units import counted
from exporter.families.inputs import InputKind
from exporter.families.message import Message
from exporter.jobs.commit_loop import WriteOptions
from exporter.jobs.reading import Outcome, Reading
from exporter.jobs.run_names import comes_from, moved_files
from exporter.jobs.summary import Summary
from exporter.lake.records import Entry, SourceRecord
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from exporter.sources.discover import Folder
from exporter.sources.file import ChangedWhileReadError, SourceFile

if TYPE_CHECKING:
    from exporter.jobs.task import TaskResult

COMMIT_BYTES = 2**30  # of input for each commit; the most of one reader's work that a kill or a lost race wastes
SHARE_BYTES = 64 * 2**20  # a remote worker is given small files until it has this much


class SourceFeed:
    def __init__(
        self,
        lake: Lake,
        run: str,
        state: RunState,
        folders: list[Folder],
        summary: Summary,
        options: WriteOptions,
        kind: InputKind | None,
        may_merge: bool,
        labels: dict[str, str],
    ) -> None:
        self.run = run
        self._state, self._folders, self._summary = state, folders, summary
        self.options, self._kind = options, kind.name if kind else None
        self._may_join = may_merge or bool(state.traces)  # `RunNames` has vetted folders that join a run with data
        self.displaced: list[Folder] = []  # folders to rename, since another job has just taken this run's name
        self._storage, self._labels = lake.storage, labels
        self._scope: set[str] | None = None
        self._removed = 0  # how many traces --replace removed
        self._files = {file.url: file for folder in folders for file in folder.files}  # still to be dealt with
        self._moved: dict[str, SourceRecord] = {}  # by a file's URL, its record under another mount point
        self.remote_readers = 0  # how many workers read the files themselves
        self._reading: Reading | None = None  # for the current commit
        self._records: dict[str, SourceRecord] = {}  # of the files read for the current commit
        self._new_trouble: set[str] = set()
        self._failed = self._is_withheld = self._gains = self.has_gained = False
        for folder in folders:
            if state.traces and not comes_from(state, folder):
                known = [url for url, record in state.sources.items() if record.status != "skipped"]
                with suppress(StorageError):  # reported when the file is read
                    self._moved |= moved_files(folder, state, known)
        self._plan()
        summary.count(total=sum(map(self._unread_bytes, self._files.values())))

    def has_more(self, state: RunState) -> bool:
        if state is not self._state:
            self._state = state
            self._plan()
        return bool(self._in_scope())

    @property
    def pending(self) -> list[SourceFile]:
        return list(self._files.values())

    def limit_to(self, files: list[SourceFile]) -> None:
        self._scope = {file.url for file in files}

    def _in_scope(self) -> list[SourceFile]:
        return [file for url, file in self._files.items() if self._scope is None or url in self._scope]

    def give_up(self, file: SourceFile, message: str) -> None:
        """Report a file as failed without recording it in the log, so that the next export tries it again."""
        self._files.pop(file.url, None)
        self._fail(file.url, message)

    def _plan(self) -> None:
        """Leave out the files that the log already has, and the folders that no longer belong to the run."""
        state = self._state
        for file in list(self._files.values()):
            record = self._previous(file) if file.url in state.sources else None
            if record and file.is_unchanged(record, self._kind):
                del self._files[file.url]
                self._summary.add_source(file, record, "unchanged", is_new=False)
        self._folders = [folder for folder in self._folders if any(file.url in self._files for file in folder.files)]
        if state.traces and not self._may_join:
            for folder in [folder for folder in self._folders if not comes_from(state, folder)]:
                self._folders.remove(folder)
                self.displaced.append(folder)
                left = [self._files.pop(file.url) for file in folder.files if file.url in self._files]
                self._summary.count(total=-sum(map(self._unread_bytes, left)))

    def _previous(self, file: SourceFile) -> SourceRecord | None:
        if self.options.replace or file.is_pipe:
            return None
        return self._state.sources.get(file.url) or self._moved.get(file.url)

    def _unread_bytes(self, file: SourceFile) -> int:
        previous = self._previous(file)
        return file.info.size - (previous.offset if previous and previous.offset <= file.info.size else 0)

    def _fail(self, source: str, message: str) -> None:
        self._failed = True
        self._summary.add_problem(source, "failed", message)

    def messages(self) -> Iterator[Message | Reading]:
        most = float("inf") if self.options.replace or self.options.dry_run else COMMIT_BYTES
        if self.remote_readers:
            yield from self._shares(most)
        else:
            self._reading = self._reading_of(self._in_scope(), most)
            yield from self._reading.messages(lambda done: self._summary.count(done=done))

    def _reading_of(self, files: list[SourceFile], most_bytes: float) -> Reading:
        return Reading([(file, self._previous(file)) for file in files], self._kind, most_bytes)

    def _shares(self, most_bytes: float) -> Iterator[Reading]:
        files, left, share, size = self._in_scope(), most_bytes * self.remote_readers, [], 0
        for file in files:
            share.append(file)
            size += self._unread_bytes(file)
            if size >= SHARE_BYTES or file is files[-1]:
                yield self._reading_of(share, most_bytes)
                size = int(min(size, most_bytes))
                self._summary.count(done=size)
                left, share, size = left - size, [], 0
                if left <= 0:
                    return

    def _take(self, outcome: Outcome) -> None:
        url, result = outcome.url, outcome.result
        self._files[url].bytes_read = outcome.bytes_read
        if isinstance(result, StorageError):
            self._put_off(self._files[url], result)
            return
        before = self._state.sources.get(url)
        # Skipping a file that once gave traces would replace them with nothing.
        if self.options.replace and before and before.exported and result.status == "skipped":
            result = replace(result, status="failed", refusal=result.message)
        self._records[url] = result
        if outcome.is_new:
            self._new_trouble.add(url)

    def _put_off(self, file: SourceFile, error: StorageError) -> None:
        if isinstance(error, MissingFileError | ChangedWhileReadError) and not self.options.replace:
            del self._files[file.url]
            self._summary.warnings.append(f"{file.url}: deleted or rewritten during the export; left for the next one")
        else:
            self.give_up(file, error.reason)

    def entry(self, results: "list[TaskResult]") -> Entry | None:
        self._records, self._new_trouble, self._gains = {}, set(), False
        refusals = (refusal for result in results for refusal in result.refusals)
        remote = (outcome for result in results for outcome in result.outcomes)
        for outcome in self._reading.outcomes(refusals) if self._reading else remote:
            self._take(outcome)
        records = dict(self._records)
        has_traces = any(result.trace_ids for result in results)
        self._is_withheld = self.options.replace and not self._may_replace(records, has_traces)
        if self._is_withheld or not (records or has_traces):
            return None
        records = {url: record for url, record in records.items() if not self._files[url].is_pipe}
        # A folder is recorded as the run's source only once the run has traces.
        folders = [folder.real_url for folder in self._folders] if has_traces or self._state.traces else []
        known = self._state.traces if self._state.files else set()  # --replace writes old traces again
        self._gains = any(trace_id not in known for result in results for trace_id in result.trace_ids)
        labels = self._labels if self._gains else {}
        if self.options.replace:
            self._removed = self._count_removed({trace_id for result in results for trace_id in result.trace_ids})
        return Entry(self.run, sources=records, folders=folders, reset=self.options.replace, labels=labels)

    def _count_removed(self, kept: set[int]) -> int:
        from exporter.lake.data_file import traces_in

        # The log also remembers traces that were dropped, so the files must tell which are stored.
        removed = 0
        for file in (file for file in self._state.files.values() if file.place.table == "traces"):
            try:
                removed += len(set(traces_in(self._storage, file)) - kept)
            except SteplakeError:  # --replace must also work on a damaged run
                removed += min(file.rows, len(self._state.traces - kept))
        return removed

    def _may_replace(self, records: dict[str, SourceRecord], has_traces: bool) -> bool:
        failed = self._failed or any(record.status == "failed" for record in records.values())
        if failed or (self._state.files and not has_traces):
            cause = "a source failed" if failed else "its sources hold no traces"
            self._fail(self.run, f"the run was left as it was, because {cause}")
        return has_traces and not failed

    def settle(self, results: "list[TaskResult]") -> None:
        self.has_gained |= self._gains
        if not self._is_withheld:
            self._summary.add_results(self.run, results)
            if self._gains and not self._may_join:
                self._summary.warnings += (
                    f"{folder.url} is the run {self.run!r}, since another folder has the name {folder.run!r}"
                    for folder in self._folders
                    if folder.run != self.run
                )
            if self._removed:
                self._summary.count(removed=self._removed)
                verb = "would remove" if self.options.dry_run else "removed"
                self._summary.warnings.append(
                    f"{self.run}: --replace {verb} {counted(self._removed, 'trace')} that the sources no longer hold"
                )
            if not self._state.files and self._state.traces and any(result.duplicates for result in results):
                self._summary.warnings.append(f"{self.run}: this run was dropped; --replace brings it back")
        for url, record in self._records.items():
            if record.status != "partial":
                self._summary.add_source(self._files.pop(url), record, "read", is_new=url in self._new_trouble)
            elif record.refusal:
                self._fail(url, record.refusal)
