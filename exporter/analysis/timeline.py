"""Write one step in the Trace Event Format, which Perfetto and chrome://tracing open.

If a profile has several steps with the requested number, all are shown. Ops that overlap in one lane are spread over
numbered tracks. Each host of a profile also gets a process, with the step's span and what the host did until the next
step: compiling, waiting for input, and the loop's calls. Those slices have the category `host`.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from exporter.analysis.document import Document, deliver
from exporter.analysis.one_run import RunViews, only_run
from exporter.base.errors import SteplakeError
from exporter.lake.root import Lake
from exporter.sql.query import Row
from exporter.sql.retry import on_fresh_snapshots
from exporter.storage.filesystem import Location, Options

Event = dict[str, Any]

_HOST_TITLES = {"compile": "compiling {}", "input": "waiting for {}"}


@on_fresh_snapshots
def timeline(
    lake: Location,
    output: Location | None = None,
    *,
    run: str | None = None,
    step: int | None = None,
    storage_options: Options | None = None,
) -> Document:
    """Return one step as JSON that Perfetto opens, and write it to `output` if that is given.

    `run` is needed if the lake has several. `step` selects every occurrence of that step number, and defaults to the
    slowest step.
    """
    opened = Lake(lake, storage_options)
    whole = RunViews(opened, only_run(opened.run_names(run)))
    slowest = whole.slowest_step() if step is None else None
    step, occurrence = (slowest["step"], slowest["occurrence"]) if slowest else (step, None)
    views = whole.at_step(step)
    return deliver(json.dumps(_trace(views, step, occurrence)), output, storage_options, views.warnings())


def _trace(views: RunViews, step: int | None, occurrence: int | None) -> dict[str, Any]:
    lake, run, here = views.lake, views.run, "step IS NOT DISTINCT FROM $step"
    only_once, picked = (
        f"{here} AND occurrence = coalesce($occurrence, occurrence)",
        {"step": step, "occurrence": occurrence},
    )
    ops = views.rows(f"FROM ops WHERE {only_once} ORDER BY start_ns NULLS LAST, duration_ns DESC, source_row", **picked)
    host = views.rows(
        f"""WITH steps AS (FROM step_summary WHERE {only_once} AND host IS NOT NULL AND start_ns + wall_ns IS NOT NULL)
        SELECT host AS device, 'step' AS lane, 'step' AS cause, coalesce('step ' || step, 'all ops') AS name, start_ns,
            wall_ns AS duration_ns
        FROM steps
        UNION ALL BY NAME
        SELECT host AS device, lane, cause, name, h.start_ns, duration_ns
        FROM _host_spans AS h
        JOIN steps AS s ON s.trace_id = h.trace_id AND h.start_ns + duration_ns > s.start_ns
            AND h.start_ns - s.start_ns < greatest(wall_ns, period_ns)
        ORDER BY start_ns, duration_ns DESC""",
        **picked,
    )
    if not ops and not host:
        steps = RunViews(lake, run).rows("SELECT min(step) AS first, max(step) AS last FROM ops")[0]
        known = "" if steps["first"] is None else f"; it has some of the steps from {steps['first']} to {steps['last']}"
        raise SteplakeError(f"the run {run!r} has no ops{'' if step is None else f' in step {step}'}{known}")
    path = views.rows(f"SELECT trace_id, source_row, position FROM critical_path WHERE {here}", step=step)
    memory = views.rows(f"FROM memory_timeline WHERE {only_once} AND time_ns IS NOT NULL ORDER BY time_ns", **picked)
    # Times count from the step's start, since a double cannot hold nanoseconds since 1970.
    origin = min(
        [row["start_ns"] for row in (*host[:1], *ops) if row["start_ns"] is not None]
        + [m["time_ns"] for m in memory[:1]],
        default=0,
    )
    tracks = _Tracks()
    positions = {(op["trace_id"], op["source_row"]): op["position"] for op in path}
    host_slices = [_host_slice(span, origin, tracks) for span in host]
    slices = list(_slices(ops, origin, tracks, positions))
    counters = [
        {
            "ph": "C",
            "name": f"memory: {row['allocator']}",
            "pid": tracks.process(f"{row['task']} memory"),
            "tid": 0,
            "ts": (row["time_ns"] - origin) / 1000,
            "args": {"live_bytes": row["live_bytes"]},
        }
        for row in memory
    ]
    return {
        "displayTimeUnit": "ns",
        "otherData": {"run": run, "step": step, "origin_ns": str(origin)},
        "traceEvents": [*tracks.names, *host_slices, *slices, *_flows(slices), *counters],
    }


class _Tracks:
    """Numbers the processes and threads, and assigns each slice to a track on which it nests."""

    def __init__(self) -> None:
        self.names: list[Event] = []
        self._processes: dict[str, int] = {}
        self._lanes: dict[tuple[str, str], list[tuple[int, list[tuple[int, bool]]]]] = defaultdict(list)

    def process(self, name: str) -> int:
        if name not in self._processes:
            self._processes[name] = pid = len(self.names) + 1
            self.names.append({"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": name}})
        return self._processes[name]

    def place(self, device: str, lane: str, start: int, end: int, is_call: bool) -> int:
        """Return a slice's track id. Slices must come in start order. Only calls nest; other overlaps add tracks."""
        tracks = self._lanes[device, lane]
        for tid, open_slices in tracks:
            while open_slices and open_slices[-1][0] <= start:
                open_slices.pop()
            if not open_slices or (open_slices[-1][1] and end <= open_slices[-1][0]):
                open_slices.append((end, is_call))
                return tid
        pid = self.process(device)
        tid, name = len(self.names) + 1, f"{lane} ({len(tracks) + 1})" if tracks else lane
        self.names.append({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}})
        tracks.append((tid, [(end, is_call)]))
        return tid


def _host_slice(span: Row, origin: int, tracks: _Tracks) -> Event:
    process, start = f"{span['device']} host", span["start_ns"] - origin
    return {
        "ph": "X",
        "name": _HOST_TITLES.get(span["cause"], "{}").format(span["name"] or "an element"),
        "cat": "host",
        "pid": tracks.process(process),
        "tid": tracks.place(process, span["lane"], start, start + span["duration_ns"], is_call=True),
        "ts": start / 1000,
        "dur": span["duration_ns"] / 1000,
        "args": {"cause": span["cause"]},
    }


def _slices(ops: list[Row], origin: int, tracks: _Tracks, positions: dict[tuple[int, int], int]) -> Iterator[Event]:
    unplaced_end = 0
    for op in ops:
        duration, lane = op["duration_ns"] or 0, op["lane"]
        if op["start_ns"] is None:
            # Recorded on another clock: shown one after another, on a track that says so.
            start, lane = unplaced_end, "start time unknown"
            unplaced_end += duration
        else:
            start = op["start_ns"] - origin
            lane = f"{lane} {op['role']}" if op["role"] in ("launch", "transfer") else lane
        args = {key: op[key] for key in ("op_type", "role", "queue_ns", "module") if op[key] is not None}
        event = {
            "ph": "X",
            "name": op["op_name"],
            "cat": op["role"],
            "pid": tracks.process(op["device"]),
            "tid": tracks.place(op["device"], lane, start, start + duration, op["role"] == "call"),
            "ts": start / 1000,
            "dur": duration / 1000,
            "args": args,
        }
        if position := positions.get((op["trace_id"], op["source_row"])):
            args["critical_path_position"] = position
            event |= {"cat": f"{op['role']},critical_path", "cname": "terrible"}
        yield event


def _flows(slices: list[Event]) -> Iterator[Event]:
    """Draw an arrow from each op of the critical path to the next."""
    last_at: dict[int, Event] = {}
    for number, event in enumerate(slices):
        if position := event["args"].get("critical_path_position"):
            if previous := last_at.get(position - 1):
                for phase, end in (("s", previous), ("f", event)):
                    place = {key: end[key] for key in ("pid", "tid", "ts")}
                    yield {
                        "ph": phase,
                        "bp": "e",
                        "id": number,
                        "name": "critical path",
                        "cat": "critical_path",
                        **place,
                    }
            last_at[position] = event
