"""Export one run: read what its log lacks, commit, and go on from whatever the log then says."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from exporter.errors import MissingFileError, StorageError
from exporter.jobs.summary import Summary
from exporter.jobs.workers import Workers
from exporter.lake.commit import Attempt, clean_up, races
from exporter.lake.root import Lake
from exporter.lake.state import Entry, RunState
from exporter.message import Message
from exporter.sources.discover import STANDARD_INPUT, Folder
from exporter.sources.file import SourceFile
from exporter.sources.kinds import Kind
from exporter.sources.position import Position
from exporter.sources.reader import ChangedWhileReadError, Reader, prepared

if TYPE_CHECKING:
    from exporter.jobs.task import TaskResult

COMMIT_BYTES = 2**30  # of input; the most that a kill or a lost race wastes


@dataclass(frozen=True)
class Settings:
    named_run: bool = False
    kind: Kind | None = None
    steps_per_partition: int | None = None
    dry_run: bool = False
    replace: bool = False


class RunExport:
    def __init__(
        self, lake: Lake, state: RunState, folders: list[Folder], settings: Settings, summary: Summary
    ) -> None:
        self._lake, self._state, self._settings, self._summary = lake, state, settings, summary
        self._run = folders[0].run
        self._moved: dict[str, str] = {}  # a file's URL, and the one it had under another mount point
        self._folders: list[Folder] = []
        self._failed = False
        self._files = {file.url: file for folder in folders for file in folder.files}  # still to be dealt with
        self._check_folders(folders)
        self._drop_unchanged()
        summary.count(total=sum(file.info.size - self._resume_offset(file) for file in self._files.values()))

    @property
    def has_work(self) -> bool:
        return bool(self._files or self._state.markers)

    def _check_folders(self, folders: list[Folder]) -> None:
        self._folders = []
        for folder in folders:
            if self._continues_run(folder):
                self._folders.append(folder)
            else:
                refused = {file.url for file in folder.files}
                self._files = {url: file for url, file in self._files.items() if url not in refused}

    def _continues_run(self, folder: Folder) -> bool:
        """Refuse a second folder under one name, so that a/train and b/train never merge silently."""
        state = self._state
        taken = [*(state.folders if state.traces else ()), *(accepted.url for accepted in self._folders)]
        if folder.url in taken or not taken:
            return True
        known = {url.rpartition("/")[2]: url for url, position in state.sources.items() if position.status != "skipped"}
        for file in folder.files:
            try:
                if file.name in known and state.sources[known[file.name]].begins_like(file):
                    self._moved[file.url] = known[file.name]
            except StorageError:
                continue  # reported when the file is read
        if self._settings.named_run or any(file.url in self._moved for file in folder.files):
            return True
        self._fail(
            folder.url,
            f"the run {self._run!r} already comes from {taken[0]}; export this folder by itself with "
            "--run NAME, giving a new name to keep them apart or this one to merge them",
        )
        return False

    def _previous(self, file: SourceFile) -> Position | None:
        if self._settings.replace or file.url == STANDARD_INPUT:
            return None
        return self._state.sources.get(file.url) or self._state.sources.get(self._moved.get(file.url, ""))

    def _resume_offset(self, file: SourceFile) -> int:
        previous = self._previous(file)
        return previous.offset if previous and previous.offset <= file.info.size else 0

    def _drop_unchanged(self) -> None:
        kind = self._settings.kind
        for file in list(self._files.values()):
            previous = self._previous(file)
            if previous and file.url in self._state.sources and previous.is_current(file, kind.name if kind else None):
                self._settle(file, previous, previous, "unchanged")

    def _settle(self, file: SourceFile, position: Position, previous: Position | None, counted_as: str) -> None:
        del self._files[file.url]
        self._summary.count(
            **{"skipped" if position.status == "skipped" else counted_as: 1}, bytes_read=file.bytes_read
        )
        if position.status not in ("ok", "skipped"):
            is_known = previous and (previous.status, previous.message) == (position.status, position.message)
            self._summary.add_problem(file.url, position.status, position.message, new=not is_known)

    def _fail(self, source: str, message: str) -> None:
        self._failed = True
        self._summary.add_problem(source, "failed", message)

    def run(self, workers: Workers) -> None:
        lost = races(self._run)
        while self._files:
            if not self._round(workers):
                next(lost)
                self._check_folders(self._folders)  # the winner may have claimed the name
            self._drop_unchanged()
        if not self._settings.dry_run:
            clean_up(self._lake.store, self._state)

    def _round(self, workers: Workers) -> bool:
        """Read some input and try to commit it. Return False if another job committed first."""
        from exporter.jobs.batches import BatchWriter  # late: with nothing new, Arrow is never loaded

        settings, state = self._settings, self._state
        if not settings.dry_run:
            self._lake.prepare_for_writing()
        finished: list[Reader] = []
        known = set() if settings.replace else state.traces
        with Attempt(self._lake.store, state) as attempt:
            with BatchWriter(
                attempt, self._run, known, workers, settings.steps_per_partition, settings.dry_run
            ) as writer:
                for message in self._read(finished):
                    writer.add(message)
                results = writer.finish()
            _note_refusals(finished, results)
            if settings.replace and not self._may_replace(finished, results):
                results = []
            elif (finished or results) and not settings.dry_run:
                won = attempt.commit(self._entry(finished, results))
                self._state = attempt.state
                if not won:
                    return False
        self._summary.add_results(self._run, results)
        if not state.files and state.traces and any(result.duplicates for result in results):
            self._summary.warnings.append(f"{self._run}: this run was dropped; --replace brings it back")
        for reader in finished:
            if reader.position.status != "partial":
                self._settle(reader.file, reader.position, reader.previous, "read")
            elif reader.position.refusal:
                self._fail(reader.file.url, reader.position.refusal)
        return True

    def _read(self, finished: list[Reader]) -> Iterator[Message]:
        """Yield messages until it is time to commit, and add each file that was read to `finished`."""
        settings = self._settings
        left = float("inf") if settings.replace or settings.dry_run else COMMIT_BYTES
        readers = [Reader(file, self._previous(file), settings.kind) for file in self._files.values()]
        with closing(prepared(readers)) as ready:
            for reader in ready:
                file, done = reader.file, reader.position.offset
                try:
                    with closing(reader.messages()) as records:
                        for messages in records:
                            yield from messages
                            left -= sum(len(message.payload) for message in messages)
                            self._summary.count(done=reader.position.offset - done)
                            done = reader.position.offset
                            if left <= 0 and done and file.url != STANDARD_INPUT:
                                finished.append(reader)
                                return
                except StorageError as error:
                    self._put_off(file, error)
                    continue
                self._summary.count(done=file.info.size - done)
                finished.append(reader)
                if left <= 0:
                    return

    def _put_off(self, file: SourceFile, error: StorageError) -> None:
        """Nothing is remembered of a file that could not be read, so the next export tries it again."""
        del self._files[file.url]
        if isinstance(error, MissingFileError | ChangedWhileReadError) and not self._settings.replace:
            self._summary.warnings.append(f"{file.url}: deleted or rewritten during the export; left for the next one")
        else:
            self._fail(file.url, str(error).removeprefix(f"{file.url}: "))

    def _may_replace(self, finished: list[Reader], results: "list[TaskResult]") -> bool:
        for reader in finished:
            before = self._state.sources.get(reader.file.url)
            if before and before.exported and reader.position.status == "skipped":
                reader.position.status = "failed"
        failed = self._failed or any(reader.position.status == "failed" for reader in finished)
        if not failed and any(result.trace_ids for result in results):
            return True
        if failed or self._state.files:
            cause = "a source failed" if failed else "its sources hold no traces"
            self._fail(self._run, f"the run was left as it was, because {cause}")
        return False

    def _entry(self, finished: list[Reader], results: "list[TaskResult]") -> Entry:
        entry = Entry(self._run, reset=self._settings.replace, folders=[folder.url for folder in self._folders])
        entry.remove = list(self._state.files) if entry.reset else []
        entry.add = [file for result in results for file in result.files]
        entry.traces = [trace_id for result in results for trace_id in result.trace_ids]
        entry.sources = {r.file.url: replace(r.position) for r in finished if r.file.url != STANDARD_INPUT}
        if not entry.traces and not self._state.traces:
            entry.folders = []  # a folder claims a name only by giving it data
        return entry


def _note_refusals(finished: list[Reader], results: "list[TaskResult]") -> None:
    """A message that the decoder refused fails its file, now and as long as reading goes on after it."""
    refusals = dict(reversed([refusal for result in results for refusal in result.refusals]))
    for reader in finished:
        position = reader.position
        position.refusal = refusals.get(reader.file.url, position.refusal)
        if position.refusal and position.status not in ("failed", "partial"):
            position.status, position.message = "failed", position.refusal
