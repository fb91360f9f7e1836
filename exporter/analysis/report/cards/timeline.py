"""What each device and each host did over the time of one step."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from exporter.analysis.one_run import RunViews
from exporter.analysis.report.cards.causes import COLORS, PHASE_COLORS, WORDS
from exporter.analysis.report.parts import lanes
from exporter.analysis.report.parts.colors import GREY, PALE
from exporter.analysis.report.parts.lanes import FINEST_PIXELS, Mark
from exporter.analysis.report.parts.markup import card, tag
from exporter.base.units import duration, in_natural_order, listed
from exporter.sql.query import Row

_MOST_HOSTS, _MOST_DEVICES = 8, 16
_HOST, _NO_PHASE = "the host's calls", "no op of the model"
_ROLE_WORDS = WORDS | {"host": _HOST, "launch": _HOST, "transfer": WORDS["copy"], "wait": "waiting for other work"}
_CAUSE_COLORS = {_ROLE_WORDS[role]: color for role, color in (COLORS | {"wait": GREY}).items()}
_TRACKS = ("", "copies and communication", "input", "launches")

# The same step on each host of the capture, the slowest first.
_HOSTS = f"""
    SELECT trace_id, host, start_ns, greatest(wall_ns, period_ns) AS span_ns, count(*) OVER () AS hosts
    FROM step_summary
    WHERE (step, occurrence) IS NOT DISTINCT FROM ($step, $occurrence) AND (trace_id = $trace_id OR capture = $capture)
        AND start_ns + wall_ns IS NOT NULL
    ORDER BY trace_id <> $trace_id, wall_ns DESC, host LIMIT {_MOST_HOSTS}"""

_DEVICES = f"""
    SELECT trace_id, device, start_ns, start_ns <> step_start_ns AS is_shifted, op_count
    FROM _device_steps SEMI JOIN ({_HOSTS}) USING (trace_id)
    WHERE (step, occurrence) IS NOT DISTINCT FROM ($step, $occurrence)"""

_MARKS = f"""
    WITH hosts AS ({_HOSTS}),
    devices AS ({_DEVICES}),
    work AS (
        SELECT
            trace_id, device, false AS is_host, role, phase, op_name AS name, start_ns, duration_ns,
            CASE
                WHEN role IN ('copy', 'transfer', 'collective') THEN 1
                WHEN role = 'input' THEN 2
                WHEN role = 'launch' THEN 3
                ELSE 0
            END AS track
        FROM _work
        WHERE (step, occurrence) IS NOT DISTINCT FROM ($step, $occurrence) AND role <> 'call'
        UNION ALL BY NAME
        SELECT trace_id, host AS device, true AS is_host, cause AS role, name, h.start_ns, duration_ns, 0 AS track
        FROM _host_spans AS h JOIN hosts USING (trace_id)
    ),
    clipped AS (
        SELECT
            device, is_host, track, role, phase, name,
            w.start_ns::HUGEINT - coalesce(d.start_ns, h.start_ns) AS offset_ns,
            greatest(0, offset_ns) AS from_ns, least($span_ns, offset_ns + duration_ns) AS to_ns
        FROM work AS w JOIN hosts AS h USING (trace_id) LEFT JOIN devices AS d USING (trace_id, device)
        WHERE w.start_ns IS NOT NULL AND duration_ns IS NOT NULL AND to_ns >= from_ns
    )
    SELECT
        device, is_host, track, role, phase, min(from_ns)::BIGINT AS start_ns, max(to_ns)::BIGINT AS end_ns,
        count(*) AS ops, least(sum(to_ns - from_ns), _max_bigint())::BIGINT AS busy_ns,
        max(to_ns - from_ns)::BIGINT AS longest_ns, arg_max(name, to_ns - from_ns) AS name
    FROM clipped
    GROUP BY device, is_host, track, role, phase, from_ns // $pixel_ns,
        CASE WHEN to_ns - from_ns >= $pixel_ns THEN (from_ns, to_ns, name) END
    ORDER BY ALL"""


def timeline(views: RunViews, step: Row, key: str, title: str) -> Iterator[Element]:
    place = {name: step[name] for name in ("step", "occurrence", "trace_id", "capture")}
    hosts = views.rows(_HOSTS, **place)
    if not (span_ns := max((host["span_ns"] for host in hosts), default=0)):
        return
    rows = views.rows(_MARKS, **place, span_ns=span_ns, pixel_ns=-(-span_ns // FINEST_PIXELS))
    devices = sorted({row["device"] for row in rows if not row["is_host"]}, key=_accelerators_first)
    if not (found := _lanes(rows, devices[:_MOST_DEVICES])):
        return
    found, pixel_ns = lanes.merged(found, span_ns)
    caption = [_length(step, span_ns), "A device's threads or streams share its lanes."]
    if any(mark.ops > 1 for marks in found.values() for mark in marks):
        caption.append(f"Ops under {duration(pixel_ns)} are merged, and drawn as high as they fill their time.")
    caption += _about_the_lanes(hosts, views.rows(_DEVICES, **place), devices)
    command = f"steplake timeline LAKE --run {shlex.quote(views.run)} -o step.json"
    command += "" if step["step"] is None else f" --step {step['step']}"
    hint = tag("p.caption", "For every op, run ", tag("code", command), " and open that file in Perfetto.")
    picture = lanes.draw(key, found, span_ns, step["wall_ns"], _CAUSE_COLORS, PHASE_COLORS | {_NO_PHASE: PALE})
    yield card(key, title, " ".join(caption), picture, hint, wide=True)


def _length(step: Row, span_ns: int) -> str:
    what = "The recording" if step["step"] is None else f"Step {step['step']}"
    until = ", up to the dashed line" if step["wall_ns"] < 0.99 * span_ns else ""
    return f"{what} takes {duration(step['wall_ns'])}{until}."


def _about_the_lanes(hosts: list[Row], working: list[Row], drawn: list[str]) -> Iterator[str]:
    if len(hosts) > 1:
        yield "Each host counts from its own start."
    if shifted := sorted(row["device"] for row in working if row["is_shifted"]):
        yield f"On {listed(shifted)} the step began at another time, which is drawn as 0."
    if hosts[0]["hosts"] > len(hosts):
        yield f"These are {len(hosts)} of {hosts[0]['hosts']:,} hosts, the slowest among them."
    if len(drawn) > _MOST_DEVICES:
        yield f"There is no room for {listed(drawn[_MOST_DEVICES:], 3)}."
    if unplaced := sorted(row["device"] for row in working if row["op_count"] and row["device"] not in drawn):
        yield f"The ops of {listed(unplaced)} have no time on this clock."


def _accelerators_first(device: str) -> tuple[bool, object]:
    return "CPU:" in device, in_natural_order(device)


def _lanes(rows: list[Row], devices: list[str]) -> lanes.Lanes:
    order, marks = {device: at for at, device in enumerate(devices)}, defaultdict(list)
    shown = [row for row in rows if row["is_host"] or row["device"] in order]
    for row in sorted(shown, key=lambda row: (-1 if row["is_host"] else order[row["device"]], row["track"])):
        lane = ", ".join(filter(None, [row["device"], "the host" if row["is_host"] else _TRACKS[row["track"]]]))
        times = (row[name] for name in ("start_ns", "end_ns", "ops", "busy_ns", "longest_ns"))
        cause = _ROLE_WORDS[row["role"]]
        marks[lane].append(Mark._make([*times, row["name"] or cause, cause, row["phase"] or _NO_PHASE]))
    return marks
