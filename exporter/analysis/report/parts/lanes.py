"""A timeline with lanes. Ops that are too narrow to see are merged, which bounds the picture's size."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple
from xml.etree.ElementTree import Element

from exporter.analysis.report.parts.colors import legend
from exporter.analysis.report.parts.markup import breakable, tag
from exporter.analysis.report.parts.plot import from_zero
from exporter.base.text import printable
from exporter.base.units import duration

FINEST_PIXELS = 20_000  # across the whole width, at the closest zoom

_MOST_MARKS, _LONGEST_NAME, _HEIGHT = 2500, 100, 20


class Mark(NamedTuple):
    """One op, or several merged ops. A merged mark takes the cause and phase that have most of its time."""

    start_ns: int
    end_ns: int
    ops: int
    busy_ns: int
    longest_ns: int
    name: str  # of the longest op
    cause: str
    phase: str


Lanes = Mapping[str, Sequence[Mark]]


def merged(lanes: Lanes, span_ns: int) -> tuple[Lanes, int]:
    """Merge marks at the smallest pixel duration that leaves few enough. Return the lanes and that duration."""
    pixel_ns = -(-span_ns // FINEST_PIXELS)
    while True:
        pixels = {lane: _by_pixel(marks, pixel_ns) for lane, marks in lanes.items()}
        if sum(map(len, pixels.values())) <= _MOST_MARKS or pixel_ns > span_ns:
            return {lane: [*map(_as_one, groups)] for lane, groups in pixels.items()}, pixel_ns
        pixel_ns *= 2


def _by_pixel(marks: Sequence[Mark], pixel_ns: int) -> list[list[Mark]]:
    groups = defaultdict(list)
    for at, mark in enumerate(marks):
        groups[~at if mark.longest_ns >= pixel_ns else mark.start_ns // pixel_ns].append(mark)
    return [*groups.values()]


def _as_one(marks: list[Mark]) -> Mark:
    times = Counter[tuple[str, str]]()
    for mark in marks:
        times[mark.cause, mark.phase] += mark.busy_ns
    longest = max(marks, key=lambda mark: mark.longest_ns)
    extent = min(mark.start_ns for mark in marks), max(mark.end_ns for mark in marks)
    ops = sum(mark.ops for mark in marks)
    return Mark(*extent, ops, times.total(), longest.longest_ns, longest.name, *times.most_common(1)[0][0])


def draw(
    key: str, lanes: Lanes, span_ns: int, end_ns: int, causes: Mapping[str, str], phases: Mapping[str, str]
) -> Element:
    """Return the timeline. `causes` and `phases` give the colours, and a line marks `end_ns` if the span is longer."""
    marks = [mark for lane in lanes.values() for mark in lane]
    texts = defaultdict[str, int](count().__next__)
    rows = [
        tag(
            "div.lane",
            tag("span.label", breakable(name)),
            tag(
                "svg",
                _paths(lane, span_ns, causes, phases),
                viewBox=f"0 0 {FINEST_PIXELS} {_HEIGHT}",
                preserveAspectRatio="none",
            ),
            data_marks=_compact(
                [
                    [mark.start_ns, mark.end_ns - mark.start_ns, mark.ops, mark.busy_ns * (mark.ops > 1)]
                    + [texts[text] for text in (_short(mark.name), mark.cause, mark.phase)]
                    for mark in sorted(lane)
                ]
            ),
        )
        for name, lane in lanes.items()
    ]
    ticks = (
        tag("span", label, style=f"left:{100 * at / span_ns:.2f}%")
        for at, label in from_zero(span_ns, duration).ticks.items()
        if at < 0.9 * span_ns
    )
    end = tag("div.end", style=f"left:{100 * end_ns / span_ns:.2f}%") if end_ns < 0.99 * span_ns else None
    keys = {
        "cause": {name: color for name, color in causes.items() if any(mark.cause == name for mark in marks)},
        "phase": {name: color for name, color in phases.items() if any(mark.phase == name for mark in marks)},
    }
    choices = (
        tag("label", tag("input", type="radio", name=key, value=by, checked="" if by == "cause" else None), f" By {by}")
        for by in keys
    )
    zooms = (tag("button.scripted", f"Zoom {way}", type="button", data_zoom=way) for way in ("in", "out"))
    return tag(
        "div.timeline",
        tag("p.controls", choices if len(keys["phase"]) > 1 else None, tag("span", zooms)),
        (tag(f"div.by-{by}", legend(colors)) for by, colors in keys.items()),
        tag("div.scroller", tag("div.lanes", tag("div.ticks", ticks), rows, end)),
        data_span=span_ns,
        data_texts=_compact([*map(printable, texts)]),
    )


def _paths(marks: Sequence[Mark], span_ns: int, causes: Mapping[str, str], phases: Mapping[str, str]) -> list[Element]:
    """Return a lane's SVG paths. A merged mark's height is the fraction of its time in which its ops ran."""
    shapes = defaultdict[tuple[str, str], list[str]](list)
    for mark in sorted(marks, key=lambda mark: mark.start_ns - mark.end_ns):  # draw the longest first, underneath
        left, right = (round(ns * FINEST_PIXELS / span_ns) for ns in (mark.start_ns, mark.end_ns))
        filled = min(1, (mark.busy_ns + 1) / (mark.end_ns - mark.start_ns + 1))
        width, height = max(1, right - left), max(2, round(_HEIGHT * filled))
        shapes[mark.cause, mark.phase].append(f"M{left} {_HEIGHT}v-{height}h{width}v{height}")
    return [
        tag("path", d="".join(some), style=f"--cause:{causes[cause]};--phase:{phases[phase]}")
        for (cause, phase), some in shapes.items()
    ]


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:30]}…{name[31 - _LONGEST_NAME :]}"


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
