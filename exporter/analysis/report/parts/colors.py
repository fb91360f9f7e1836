"""The colours of marks, and the legend that names them."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element

from exporter.analysis.report.parts.markup import tag

BLUE, ORANGE, GREEN, PURPLE, RED, BROWN = "#3a7cc4", "#eba131", "#2f9577", "#8e6bc4", "#c8402f", "#8a6a4d"
INK, GREY, PALE = "var(--ink)", "var(--grey)", "var(--pale)"  # defined in report.css, for light and dark mode
UNKNOWN = "url(#unknown)"


def hatching() -> Element:
    """Return the SVG pattern that UNKNOWN refers to. A page includes it once."""
    stripes = tag("rect", width=6, height=6, fill="var(--card)"), tag("rect", width=2, height=6, fill="#6b7583")
    pattern = tag(
        "pattern",
        stripes,
        id="unknown",
        width=6,
        height=6,
        patternUnits="userSpaceOnUse",
        patternTransform="rotate(45)",
    )
    return tag("svg.patterns", pattern, width=0, height=0, aria_hidden="true")


def swatch(color: str) -> Element:
    return tag("svg.swatch", tag("rect", width=11, height=11, rx=2, fill=color), width=11, height=11)


def legend(colors: Mapping[str, str]) -> Element:
    return tag("p.legend", ([tag("span", swatch(color), " ", name), " "] for name, color in colors.items()))
