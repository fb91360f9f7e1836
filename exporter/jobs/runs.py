"""Export several runs, so that neither a damaged log nor a file that exhausts memory stops the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from exporter.base.errors import DamagedFileError
from exporter.base.threads import map_all
from exporter.jobs.commit_loop import commit_all
from exporter.jobs.source_feed import SourceFeed
from exporter.jobs.summary import Summary
from exporter.jobs.workers import Workers
from exporter.lake import log
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from exporter.sources.file import SourceFile
from exporter.sources.names import is_streamed

LARGE_BYTES = 64 * 2**20

_OUT_OF_MEMORY = "there is not enough memory to export it"


@dataclass
class RunExport:
    state: RunState
    feed: SourceFeed
    has_failed: bool = False  # its log or one of its stored files is damaged


@dataclass
class Exporting:
    lake: Lake
    workers: Workers
    summary: Summary

    def run_all(self, runs: list[RunExport], at_once: int) -> None:
        """Export the small files first, and then the large ones one by one, in order of size.

        So a job that is killed on a large file has committed all the smaller ones.
        """
        map_all(self._small_files, runs, at_once)
        left = [(run, file) for run in runs for file in _to_take_alone(run)]
        for run, file in sorted(left, key=lambda pair: _held_bytes(pair[1])):
            self._alone(run, file, self.workers)

    def _small_files(self, run: RunExport) -> None:
        files = [file for file in run.feed.pending if _held_bytes(file) < LARGE_BYTES or self.workers.are_remote]
        if run.feed.options.replace and len(files) < len(run.feed.pending):
            return
        run.feed.limit_to(files)
        self._fits(run, self.workers)

    def _alone(self, run: RunExport, file: SourceFile, workers: Workers) -> None:
        is_whole_run = run.feed.options.replace  # --replace must be one commit
        run.feed.limit_to(run.feed.pending if is_whole_run else [file])
        if run.has_failed or self._fits(run, workers):
            return
        if workers.count > 1 and not workers.are_remote:
            self._alone(run, file, Workers(None, 1))
        elif is_whole_run:
            run.feed.give_up(file, f"{_OUT_OF_MEMORY} or another of its run, which was left as it was")
        else:
            run.feed.give_up(file, _OUT_OF_MEMORY)

    def _fits(self, run: RunExport, workers: Workers) -> bool:
        with self._reporting_damage(run):
            try:
                run.state = commit_all(self.lake, run.state, run.feed, run.feed.options, workers)
            except MemoryError:
                run.state = log.read_log(self.lake.storage, run.state)
                return False
        return True

    @contextmanager
    def _reporting_damage(self, run: RunExport) -> Iterator[None]:
        try:
            yield
        except log.DamagedLogError as error:
            run.has_failed = True
            self.summary.add_damage(self.lake, error)
        except DamagedFileError as error:
            run.has_failed = True
            self.summary.add_problem(run.feed.run, "failed", str(error))


def _to_take_alone(run: RunExport) -> list[SourceFile]:
    """Return the files to export one by one: the large ones, and the others too if together they ran out of memory."""
    files = sorted(run.feed.pending, key=_held_bytes)
    return files[-1:] if run.feed.options.replace else files


def _held_bytes(file: SourceFile) -> int:
    """Estimate how much of a file is in memory at once. A compressed one may hold far more than its size."""
    if is_streamed(file.name):
        return 0
    return 10 * file.info.size if file.name.endswith((".gz", ".zst", ".zstd")) else file.info.size
