"""Describe a lake from its log, without DuckDB."""

from collections import Counter
from typing import TypedDict

from exporter.base.errors import SteplakeError
from exporter.base.threads import map_all
from exporter.derived import ADVICE, is_outdated
from exporter.families.definition import RecordingProblem
from exporter.lake import log, merges
from exporter.lake.inventory import data_among
from exporter.lake.layout import LABELS
from exporter.lake.records import DataFile, Trouble
from exporter.lake.root import Lake
from exporter.lake.state import RunState
from exporter.storage.filesystem import Location, Options, Storage


class RunStatus(TypedDict):
    run: str
    traces: int
    first_step: int | None
    last_step: int | None
    rows: dict[str, int]
    files: int
    bytes: int
    log_entries: int


class SourceProblem(TypedDict):
    run: str
    source: str
    status: Trouble
    message: str


class LakeStatus(TypedDict):
    ok: bool
    errors: list[str]
    lake: str
    runs: list[RunStatus]
    dropped: list[str]
    problems: list[SourceProblem]
    recording_problems: list[RecordingProblem]
    outdated: list[str]  # runs that need `refresh`
    uncompacted: list[str]  # runs that need `compact`
    warnings: list[str]


def status(lake: Location, *, storage_options: Options | None = None) -> LakeStatus:
    """Return each run's steps, rows and bytes, the sources that failed, and the traces that cannot be trusted.

    A run whose log is damaged is listed under "errors", and makes "ok" false.
    """
    opened = Lake(lake, storage_options)
    errors: list[str] = []
    # These two folders reveal lost entries: every export writes to `traces`, and every label change to `_labels`.
    present = data_among(path for folder in ("traces", LABELS) for path in opened.storage.paths_under(folder))
    states = sorted(opened.checked_states(present, log.list_logs(opened.storage), errors), key=lambda state: state.run)
    recording_problems = _recording_problems(opened.storage, states, errors)
    outdated = [state.run for state in states if is_outdated(state)]
    uncompacted = [state.run for state in states if merges.is_due(state)]
    return LakeStatus(
        ok=not errors,
        errors=errors,
        lake=opened.label,
        runs=[_run_status(state) for state in states if state.files],
        dropped=[state.run for state in states if state.traces and not state.files],
        problems=[
            SourceProblem(run=state.run, source=url, status=record.trouble, message=record.message)
            for state in states
            for url, record in state.sources.items()
            if record.trouble
        ],
        recording_problems=recording_problems,
        outdated=outdated,
        uncompacted=uncompacted,
        warnings=[*(f"{run}: {ADVICE}" for run in outdated), *(f"{run}: {merges.ADVICE}" for run in uncompacted)],
    )


def _recording_problems(storage: Storage, states: list[RunState], errors: list[str]) -> list[RecordingProblem]:
    """Return the rows of `trace_problems`. Only a run that has such problems has files to read."""

    def read(file: DataFile) -> list[RecordingProblem]:
        from exporter.lake.data_file import read_file

        try:
            return list(read_file(storage, file, list(RecordingProblem.__annotations__)).to_pylist())
        except SteplakeError as error:
            errors.append(str(error))
            return []

    files = [file for state in states for file in state.files.values() if file.place.table == "trace_problems"]
    return [problem for found in map_all(read, files, storage.threads) for problem in found]


def _run_status(state: RunState) -> RunStatus:
    files = state.files.values()
    rows: Counter[str] = Counter()
    for file in files:
        rows[file.place.table] += file.rows
    return RunStatus(
        run=state.run,
        traces=rows["traces"],
        first_step=min((f.step_min for f in files if f.step_min is not None), default=None),
        last_step=max((f.step_max for f in files if f.step_max is not None), default=None),
        rows=dict(sorted(rows.items())),
        files=len(files),
        bytes=sum(file.size for file in files),
        log_entries=state.head - state.checkpoint,
    )
