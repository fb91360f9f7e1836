"""What an export did, gathered from every run."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from exporter.decode import decoder_name

if TYPE_CHECKING:
    from exporter.jobs.task import TaskResult

Progress = Callable[[int, int], None]  # bytes done, and bytes in all

HOW_TO_RECORD = (
    "TensorFlow fills in timings only for Session.run with RunOptions(trace_level=FULL_TRACE); with TensorFlow 2, "
    "Keras or JAX, record a profile (*.xplane.pb) instead. See docs/recording.md"
)
NO_KERNELS = (
    "a GPU trace has no kernels, only their launches, so kernel time is unknown; "
    "the tracer probably could not load CUPTI"
)


class Summary:
    def __init__(self, progress: Progress | None = None) -> None:
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._progress = progress
        self._counts: Counter[str] = Counter()
        self._rows: Counter[str] = Counter()
        self._traces: Counter[str] = Counter()
        self._steps: dict[str, set[int]] = defaultdict(set)
        self._problems: dict[str, dict[str, Any]] = {}
        self.warnings: list[str] = []

    def count(self, **amounts: int) -> None:
        with self._lock:
            self._counts.update(amounts)
            if self._progress and ("done" in amounts or "total" in amounts):
                self._progress(min(self._counts["done"], self._counts["total"]), self._counts["total"])

    def add_problem(self, source: str, status: str, message: str, new: bool = True) -> None:
        self._problems[source] = {"source": source, "status": status, "message": message, "new": new}

    @property
    def problems(self) -> list[dict[str, Any]]:
        return sorted(self._problems.values(), key=lambda problem: problem["source"])

    @property
    def has_failed(self) -> bool:
        """A source that failed the same way before does not fail the job again."""
        return any(problem["status"] == "failed" and problem["new"] for problem in self.problems)

    def add_results(self, run: str, results: "list[TaskResult]") -> None:
        with self._lock:
            for result in results:
                self._rows.update(result.rows)
                self._traces[run] += len(result.trace_ids)
                self._steps[run] |= result.steps
                sizes = [file.size for file in result.files]
                self._counts.update(duplicates=result.duplicates, files_written=len(sizes), bytes_written=sum(sizes))
                if result.launches_only:
                    self.warnings.append(f"{run}: {NO_KERNELS}")

    def to_dict(self, lake: str, dry_run: bool, strict: bool) -> dict[str, Any]:
        problems = self.problems
        doubtful = any(p["status"] in ("incomplete", "no_timings") for p in problems)
        warnings = list(dict.fromkeys(self.warnings))
        if any("none holds timings" in problem["message"] for problem in problems):
            warnings.append(HOW_TO_RECORD)
        counts = self._counts
        return {
            "ok": not self.has_failed and not (strict and doubtful),
            "lake": lake,
            "dry_run": dry_run,
            "decoder": decoder_name(),
            "seconds": round(time.monotonic() - self._started, 3),
            "sources": {
                **{name: counts[name] for name in ("read", "unchanged", "skipped")},
                "failed": sum(problem["status"] == "failed" for problem in problems),
            },
            "traces": self._traces.total(),
            "duplicates": counts["duplicates"],
            "runs": [
                {"run": run, "traces": traces, "steps": len(self._steps[run])}
                for run, traces in sorted(self._traces.items())
                if traces
            ],
            "rows": dict(sorted(self._rows.items())),
            **{name: counts[name] for name in ("bytes_read", "files_written", "bytes_written")},
            "problems": problems,
            "warnings": warnings,
        }
