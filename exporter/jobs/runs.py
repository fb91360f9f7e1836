"""Export several runs, so that neither a damaged log nor a file that exhausts memory stops the others.

A job that is killed can report nothing, so it leaves notes in the run's log folder beforehand.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from exporter.base.errors import DamagedFileError, SteplakeError
from exporter.base.notices import notice
from exporter.base.threads import map_all
from exporter.jobs.commit_loop import WriteOptions, commit_all, prepare_store
from exporter.jobs.source_feed import SourceFeed
from exporter.jobs.summary import Summary
from exporter.jobs.workers import Workers
from exporter.lake import log
from exporter.lake.layout import SHARED_OWNER
from exporter.lake.records import fingerprint
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from exporter.sources.file import SourceFile

LARGE_BYTES = 2**20  # smaller files are not worth a note
HUNGRY_BYTES = 256 * 2**20  # streaming takes less, so a job that is killed above this may have run out
_WATCH_SECONDS = 0.01
_IN_HAND = "exporting"

_OUT_OF_MEMORY = "there is not enough memory to export it"
_WAS_KILLED = (
    "an export was killed while this file took much memory, so it is left out; "
    "give the job more memory, then run `steplake repair` to have it tried again"
)


@dataclass
class Run:
    state: RunState
    feed: SourceFeed


@dataclass
class Exporting:
    lake: Lake
    options: WriteOptions
    workers: Workers
    summary: Summary

    def run_all(self, runs: list[Run], at_once: int) -> None:
        """The runs that may end the job go last, file by file, and the largest file last of all."""
        finished = map_all(lambda run: not run.state.notes and self._together(run), runs, at_once)
        doubtful = [run for run, is_done in zip(runs, finished, strict=True) if not is_done]
        for run in sorted(doubtful, key=lambda run: max((_bulk(file) for file in run.feed.pending), default=0)):
            with self._noted(run):
                self._file_by_file(run)

    def _together(self, run: Run) -> bool:
        with self._noted(run):
            return self._fits(run, self.workers)
        return True  # its log or one of its files is damaged, which has been reported

    def _fits(self, run: Run, workers: Workers) -> bool:
        try:
            run.state = commit_all(self.lake, run.state, run.feed, self.options, workers)
        except MemoryError:
            run.state = replace(log.read_log(self.lake.storage, run.state), notes=run.state.notes)
            return False
        return True

    def _file_by_file(self, run: Run) -> None:
        files = sorted(run.feed.pending, key=_bulk)
        killers = [file for file in files if self._note_on(run, file) in run.state.notes and not self.options.replace]
        if files and run.state.notes and not killers:
            notice(f"another export of {run.feed.run!r} has not finished, so it goes last, ending with {files[-1].url}")
        current = {log.note_path(run.state.key, _IN_HAND), *(self._note_on(run, file) for file in killers)}
        self._delete([note for note in run.state.notes if note not in current])
        for file in killers:
            run.feed.give_up(file, _WAS_KILLED)
        alone = self.workers if self.workers.are_remote else Workers(None, 1)
        if self.options.replace:  # which is one commit
            if not self._fits(run, alone):
                run.feed.give_up(files[-1], f"{_OUT_OF_MEMORY} or another of its run, which was left as it was")
            return
        run.feed.limit_to([file for file in files if _bulk(file) < LARGE_BYTES])
        self._fits(run, alone)
        for file in sorted(run.feed.pending, key=_bulk):
            run.feed.limit_to([file])
            with self._watching_memory(self._note_on(run, file)):
                if not self._fits(run, alone):
                    run.feed.give_up(file, _OUT_OF_MEMORY)

    @staticmethod
    def _note_on(run: Run, file: SourceFile) -> str:
        return log.note_path(run.state.key, fingerprint(f"{file.url} {file.info.size} {file.info.version}".encode()))

    @contextmanager
    def _noted(self, run: Run) -> Iterator[None]:
        """Leave a note for as long as the run is in hand, and report its log if that is damaged."""
        note = log.note_path(run.state.key, _IN_HAND)
        is_noted = note in run.state.notes
        if not is_noted and any(_bulk(file) >= LARGE_BYTES for file in run.feed.pending):
            is_noted = self._leave(note)
        try:
            yield
        except log.DamagedLogError as error:
            self.summary.add_damage(self.lake, error)
        except DamagedFileError as error:
            self.summary.add_problem(run.feed.run, "failed", str(error))
        finally:
            with suppress(SteplakeError):
                self._delete([note] * is_noted)

    @contextmanager
    def _watching_memory(self, note: str) -> Iterator[None]:
        """Jobs are also killed for other reasons, so a file is blamed only once it has taken much memory."""
        done, left, before = threading.Event(), list[str](), _resident_bytes()

        def watch() -> None:
            while not left and not done.wait(_WATCH_SECONDS):
                if _resident_bytes() - before > HUNGRY_BYTES:
                    left.append(note)
                    with suppress(SteplakeError):
                        self._leave(note)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
            self._delete(left)

    def _leave(self, note: str) -> bool:
        if not self.options.dry_run:
            prepare_store(self.lake)
            self.lake.storage.put(note, b"", SHARED_OWNER)
        return not self.options.dry_run

    def _delete(self, notes: list[str]) -> None:
        if not self.options.dry_run:
            self.lake.storage.delete(notes)


def _bulk(file: SourceFile) -> int:
    """A compressed file may hold far more than its size."""
    return max(LARGE_BYTES, 10 * file.info.size) if file.name.endswith((".gz", ".zst", ".zstd")) else file.info.size


def _resident_bytes() -> int:
    """Only Linux tells, and only Linux kills for it."""
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0
