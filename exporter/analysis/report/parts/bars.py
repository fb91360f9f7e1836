"""Horizontal bars. Each has its full name on a line above it, and a tooltip over the whole row."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import Element

from exporter.analysis.report.parts.colors import legend
from exporter.analysis.report.parts.markup import Content, breakable, tag

Parts = Mapping[str, float | None]  # lengths, by the name of their colour


@dataclass(frozen=True)
class Bar:
    name: str
    figure: str
    parts: Parts
    tip: Sequence[str | None] = ()
    note: str | None = None
    before: Parts = field(default_factory=dict)  # a second bar, above


def exact(value: float | None, unit: str = "ns") -> str:
    return "unknown" if value is None else f"{round(value):,} {unit}"


def some_of(rows: Sequence[Mapping[str, Any]], plural: str) -> str:
    """Return a sentence if a LIMIT has cut the rows. Their column `listed` holds the count before the cut."""
    return (
        f" These are the largest {len(rows)} of {rows[0]['listed']:,} {plural}."
        if rows[0]["listed"] > len(rows)
        else ""
    )


def tooltip(lines: Iterable[str | None]) -> str | None:
    return "\n".join(filter(None, lines)) or None


def _length(parts: Parts) -> float:
    return sum(max(0, value or 0) for value in parts.values())


def strip(parts: Parts, colors: Mapping[str, str], full: float | None = None, height: int = 10) -> Element:
    """Return one stacked bar, in which the value `full` takes the whole width."""
    rectangles, left = [], 0.0
    for name, value in parts.items():
        if value and value > 0:
            width = 100 * value / (full or _length(parts))
            rectangles.append(tag("rect", x=f"{left:.2f}%", width=f"{width:.2f}%", height=height, fill=colors[name]))
            left += width
    return tag("svg.strip", rectangles, width="100%", height=height)


def bars(rows: Sequence[Bar], colors: Mapping[str, str]) -> list[Content]:
    """Return bars on one scale, with a legend if they use more than one colour."""
    full = max(_length(parts) for row in rows for parts in (row.parts, row.before))
    used = {name: color for name, color in colors.items() if any({**r.before, **r.parts}.get(name) for r in rows)}
    items = (
        tag(
            "li",
            tag("span.name", breakable(row.name), [" ", tag("small", row.note)] if row.note else None),
            tag("div", (strip(parts, colors, full) for parts in (row.before, row.parts) if parts)),
            tag("span.figure", row.figure),
            title=tooltip(row.tip),
        )
        for row in rows
    )
    return [legend(used) if len(used) > 1 else None, tag("ul.bars", items)]
