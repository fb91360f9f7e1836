"""A flame graph with its roots at the top. A box's width includes all its descendants."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from exporter.analysis.report.parts.bars import Parts, strip, tooltip
from exporter.analysis.report.parts.markup import tag
from exporter.base.units import counted

_NARROWEST, _DEEPEST = 0.004, 12


class Leaf(NamedTuple):
    path: str  # with slashes
    parts: Parts


Describe = Callable[[Sequence[Leaf]], Sequence[str | None]]


def flame(leaves: Sequence[Leaf], colors: dict[str, str], describe: Describe) -> Element:
    """Return the flame graph. `describe` gives a box's tooltip from the leaves in that box."""
    narrowest = _NARROWEST * _width(leaves)

    def boxes(within: Sequence[Leaf], depth: int) -> list[Element]:
        groups = defaultdict(list)
        for leaf in within:
            if len(names := leaf.path.split("/")) > depth:
                groups["/".join(names[: depth + 1])].append(leaf)
        ranked = sorted(groups.items(), key=lambda group: -_width(group[1]))
        found = [
            box(path.rpartition("/")[2], path, some, within, boxes(some, depth + 1) if depth < _DEEPEST else [])
            for path, some in ranked
            if _width(some) >= narrowest
        ]
        if _width(rest := [leaf for _, some in ranked[len(found) :] for leaf in some]) >= narrowest:
            name = counted(len(ranked) - len(found), "other layer")
            found.append(box(name, name, rest, within, []))
        return found

    def box(name: str, path: str, some: Sequence[Leaf], within: Sequence[Leaf], below: list[Element]) -> Element:
        parts = {part: sum(leaf.parts.get(part) or 0 for leaf in some) for part in colors}
        frame = tag(
            "div.frame", tag("span", name), strip(parts, colors, height=6), title=tooltip([path, *describe(some)])
        )
        return tag(
            "div", frame, tag("div", below) if below else None, style=f"width:{_width(some) / _width(within):.2%}"
        )

    return tag("div.flame", boxes(leaves, 0))


def _width(leaves: Sequence[Leaf]) -> float:
    return sum(value or 0 for leaf in leaves for value in leaf.parts.values())
