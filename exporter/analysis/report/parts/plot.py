"""Charts with two axes. Positions are percentages, so a chart fits any width while its text keeps its size."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from exporter.analysis.report.parts.bars import tooltip
from exporter.analysis.report.parts.colors import PALE
from exporter.analysis.report.parts.markup import Content, tag

Point = tuple[float, float]

_HEIGHT = 220
_MOST_TICKS = 5


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: dict[float, str]
    is_logarithmic: bool = False

    def percent(self, value: float) -> float:
        low, high, at = (math.log(one) if self.is_logarithmic else one for one in (self.low, self.high, value))
        return round(100 * (at - low) / (high - low), 2)


def _trimmed(label: str) -> str:
    number, _, unit = label.partition(" ")
    return f"{number.rstrip('0').rstrip('.') if '.' in number else number} {unit}".strip()


def from_zero(largest: float, show: Callable[[float], str]) -> Axis:
    high = max(1.0, 1.05 * largest)
    power = 10 ** max(0, math.floor(math.log10(high / _MOST_TICKS)))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * _MOST_TICKS >= high)
    return Axis(0, high, {0: "0"} | {value: _trimmed(show(value)) for value in range(step, int(high) + 1, step)})


def logarithmic(values: Sequence[float], show: Callable[[float], str]) -> Axis:
    low, high = min(values) / 2, max(values) * 2
    last = math.floor(math.log10(high))
    low = min(low, 10.0 ** (last - 1))  # for two ticks at least
    powers = range(min(last - 1, math.ceil(math.log10(low))), last + 1)
    shown = powers[:: max(1, math.ceil(len(powers) / _MOST_TICKS))]
    return Axis(low, high, {10.0**power: _trimmed(show(10.0**power)) for power in shown}, True)


def slots(labels: Sequence[str], most_ticks: int = _MOST_TICKS) -> Axis:
    """Return a categorical axis, with the labels at 0, 1, 2 and so on."""
    every = math.ceil(len(labels) / most_ticks)
    return Axis(-0.5, len(labels) - 0.5, {at: labels[at] for at in range(0, len(labels), every)})


class Plot:
    def __init__(self, x: Axis, y: Axis) -> None:
        self.x, self.y = x, y
        self._marks: list[Element] = []
        self._targets: list[Element] = []

    def _down(self, value: float) -> float:
        return round(100 - self.y.percent(value), 2)

    def _area(self, left: float, right: float, bottom: float, top: float) -> dict[str, str]:
        x, y = self.x.percent(left), self._down(top)
        width, height = self.x.percent(right) - x, self._down(bottom) - y
        return {"x": f"{x}%", "y": f"{y}%", "width": f"{width:.2f}%", "height": f"{height:.2f}%"}

    def box(self, left: float, right: float, bottom: float, top: float, color: str, opacity: float = 1) -> None:
        self._marks.append(tag("rect", **self._area(left, right, bottom, top), fill=color, opacity=opacity))

    def line(self, points: Iterable[Point], color: str, dashed: bool = False) -> None:
        line = tag(
            "polyline",
            points=" ".join(f"{self.x.percent(x)},{self._down(y)}" for x, y in points),
            fill="none",
            stroke=color,
            stroke_width=1 if dashed else 2,
            stroke_dasharray="4 3" if dashed else None,
            vector_effect="non-scaling-stroke",
        )
        self._marks.append(tag("svg", line, viewBox="0 0 100 100", preserveAspectRatio="none", overflow="visible"))

    def dot(self, x: float, y: float, color: str, radius: float = 3, tip: Sequence[str | None] = ()) -> None:
        place = {"cx": f"{self.x.percent(x)}%", "cy": f"{self._down(y)}%"}
        self._marks.append(tag("circle", **place, r=f"{radius:.1f}", fill=color, opacity=0.7 if tip else None))
        if tip:
            self._targets.append(tag("circle.target", tag("title", tooltip(tip)), **place, r=max(9, radius), opacity=0))

    def note(self, x: float, y: float, text: str, color: str) -> None:
        """Write text above a point, extending towards the middle of the chart."""
        is_left = self.x.percent(x) < 50
        place = {"x": f"{self.x.percent(x)}%", "y": f"{self._down(y)}%", "dx": 4 if is_left else -4, "dy": -4}
        self._marks.append(tag("text.note", text, **place, fill=color, text_anchor="start" if is_left else "end"))

    def band(self, left: float, right: float, tip: Sequence[str | None]) -> None:
        """Add a tooltip to a range of x over the chart's whole height, so that low marks are easy to hover."""
        area = self._area(left, right, self.y.low, self.y.high)
        self._targets.append(tag("rect.target", tag("title", tooltip(tip)), **area, opacity=0))

    def draw(self, x_title: str) -> Element:
        grid: list[Content] = []
        for value, label in self.y.ticks.items():
            y = f"{self._down(value)}%"
            grid += (
                tag("line", x2="100%", y1=y, y2=y, stroke=PALE),
                tag("text", label, y=y, x=-6, dy=4, text_anchor="end"),
            )
        for value, label in self.x.ticks.items():
            x = self.x.percent(value)
            grid.append(tag("text", label, x=f"{x}%", y="100%", dy=16, text_anchor="end" if x > 92 else "middle"))
        chart = tag("svg", grid, self._marks, self._targets, width="100%", height=_HEIGHT, overflow="visible")
        return tag("figure.plot", chart, tag("figcaption", x_title))
