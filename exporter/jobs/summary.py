"""What an export did, gathered from every run."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal, TypedDict

from exporter.base import units
from exporter.families.definition import Family
from exporter.families.registry import KINDS, family_of
from exporter.lake.layout import LOG
from exporter.lake.log import DamagedLogError
from exporter.lake.records import SourceRecord, Trouble
from exporter.lake.root import Lake
from exporter.protobuf.decode import DecoderName, decoder_name
from exporter.sources.content import FOREIGN

if TYPE_CHECKING:
    from exporter.jobs.task import TaskResult
    from exporter.sources.file import SourceFile

Progress = Callable[[int, int], None]  # bytes done, and bytes in all


class Problem(TypedDict):
    source: str
    status: Trouble
    message: str
    new: bool


class SourceCounts(TypedDict):
    read: int
    unchanged: int
    skipped: int
    failed: int


class RunGrowth(TypedDict):
    run: str
    traces: int
    steps: int


class ExportResult(TypedDict):
    ok: bool
    lake: str
    dry_run: bool
    decoder: DecoderName
    seconds: float
    sources: SourceCounts
    traces: int
    duplicates: int
    traces_removed: int
    runs: list[RunGrowth]
    rows: dict[str, int]
    bytes_read: int
    files_written: int
    bytes_written: int
    problems: list[Problem]
    warnings: list[str]


class Summary:
    def __init__(self, progress: Progress | None = None) -> None:
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._progress = progress
        self._counts: Counter[str] = Counter()
        self._rows: Counter[str] = Counter()
        self._traces: Counter[str] = Counter()
        self._steps: dict[str, set[int]] = defaultdict(set)
        self._problems: dict[str, Problem] = {}
        self._without_timings: dict[Family, None] = {}
        self._with_timings: set[Family] = set()
        self._candidates: dict[str, set[str]] = {}  # file URLs, by the source that they were found in
        self._skipped: set[str] = set()
        self._foreign: dict[str, list[str]] = defaultdict(list)  # URLs of unsupported files, by the message about them
        self._files_warned_of: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)  # by run and warning
        self.warnings: list[str] = []

    def count(self, **amounts: int) -> None:
        with self._lock:
            self._counts.update(amounts)
            if self._progress and ("done" in amounts or "total" in amounts):
                self._progress(min(self._counts["done"], self._counts["total"]), self._counts["total"])

    def add_problem(self, source: str, status: Trouble, message: str, is_new: bool = True) -> None:
        self._problems[source] = Problem(source=source, status=status, message=message, new=is_new)

    def expect_input(self, source: str, files: "list[SourceFile]") -> None:
        self._candidates[source] = {file.url for file in files}

    def add_damage(self, lake: Lake, error: DamagedLogError) -> None:
        self.add_problem(lake.storage.url(f"{LOG}/{error.key}"), "failed", str(error))

    def add_source(
        self, file: "SourceFile", record: SourceRecord, counted_as: Literal["read", "unchanged"], is_new: bool
    ) -> None:
        self.count(**{"skipped" if record.status == "skipped" else counted_as: 1}, bytes_read=file.bytes_read)
        if record.status == "skipped":
            self._skipped.add(file.url)
            if record.container == FOREIGN and counted_as == "read":
                self._foreign[record.message].append(file.url)
        if record.trouble:
            self.add_problem(file.url, record.trouble, record.message, is_new)
        family = family_of(KINDS[record.kind]) if record.kind in KINDS else None
        if family and record.lacks_timings:
            self._without_timings[family] = None
        elif family and family.path_to_timings and record.exported:
            self._with_timings.add(family)

    def _advice(self) -> list[str]:
        """Return hints on recording timings, unless another family has some, as when Keras also leaves event files."""
        return [family.hints.how_to_record for family in self._without_timings if self._with_timings <= {family}]

    def _about_skipped(self) -> Iterator[str]:
        for message, (first, *others) in self._foreign.items():
            yield f"{first}{f' (and {len(others):,} more like it)' if others else ''}: {message}"
        for source, urls in sorted(self._candidates.items()):
            if urls <= self._skipped:
                hint = "every file in it was skipped" if urls else "check the path, and that any share is mounted"
                yield f"{source}: it holds no input; {hint}"

    @property
    def grown_runs(self) -> set[str]:
        return {run for run, traces in self._traces.items() if traces}

    @property
    def problems(self) -> list[Problem]:
        return sorted(self._problems.values(), key=lambda problem: problem["source"])

    @property
    def has_failed(self) -> bool:
        """Whether a source has newly failed. One that failed the same way before does not fail the job again."""
        return any(problem["status"] == "failed" and problem["new"] for problem in self.problems)

    def add_results(self, run: str, results: "list[TaskResult]") -> None:
        with self._lock:
            for result in results:
                self._rows.update(result.rows)
                self._traces[run] += len(result.trace_ids)
                self._steps[run] |= result.steps
                sizes = [file.size for file in result.files]
                self._counts.update(duplicates=result.duplicates, files_written=len(sizes), bytes_written=sum(sizes))
                for source, said in result.warnings:
                    self._files_warned_of[run, said][source.rpartition("/")[2]] = None

    def result(self, lake: str, dry_run: bool, strict: bool) -> ExportResult:
        problems, counts = self.problems, self._counts
        failed = sum(problem["status"] == "failed" for problem in problems)
        warnings = [
            ": ".join(filter(None, [run, units.listed([*files], 3), said]))
            for (run, said), files in self._files_warned_of.items()
        ]
        warnings += *self.warnings, *self._about_skipped(), *self._advice()
        return ExportResult(
            ok=not self.has_failed and not (strict and failed < len(problems)),
            lake=lake,
            dry_run=dry_run,
            decoder=decoder_name(),
            seconds=round(time.monotonic() - self._started, 3),
            sources=SourceCounts(
                read=counts["read"], unchanged=counts["unchanged"], skipped=counts["skipped"], failed=failed
            ),
            traces=self._traces.total(),
            duplicates=counts["duplicates"],
            traces_removed=counts["removed"],
            runs=[
                RunGrowth(run=run, traces=traces, steps=len(self._steps[run]))
                for run, traces in sorted(self._traces.items())
                if traces
            ],
            rows=dict(sorted(self._rows.items())),
            bytes_read=counts["bytes_read"],
            files_written=counts["files_written"],
            bytes_written=counts["bytes_written"],
            problems=problems,
            warnings=list(dict.fromkeys(filter(None, warnings))),
        )
