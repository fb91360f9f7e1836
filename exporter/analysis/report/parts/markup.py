"""HTML and SVG as an element tree, in which strings are always escaped."""

import re
from collections.abc import Iterable
from itertools import groupby
from string import Formatter
from typing import TypeAlias
from xml.etree.ElementTree import Element

from exporter.base.text import printable

Content: TypeAlias = "Element | str | Iterable[Content] | None"

SHORT_NAME = 28
_PIECE = re.compile(rf"(?s).{{1,{SHORT_NAME}}}(?:\Z|(?<=[_.,;:(<= -]))|.{{{SHORT_NAME}}}")


def tag(name: str, /, *content: Content, **attributes: object) -> Element:
    """Return an element. `name` may have classes, as in `p.caption`. Underscores in attribute names become hyphens."""
    name, *classes = name.split(".")
    given = {"class": " ".join(classes) or None, **attributes}
    element = Element(
        name, {key.replace("_", "-"): _shown(str(value)) for key, value in given.items() if value is not None}
    )
    _append(element, content)
    return element


def _shown(text: str) -> str:
    """Escape control characters, since the page may be printed to a terminal and a name could reverse the text."""
    return "\n".join(map(printable, text.split("\n")))


def _append(parent: Element, content: Content) -> None:
    if isinstance(content, Element):
        parent.append(content)
    elif isinstance(content, str):
        if len(parent):
            parent[-1].tail = (parent[-1].tail or "") + _shown(content)
        else:
            parent.text = (parent.text or "") + _shown(content)
    elif content is not None:
        for part in content:
            _append(parent, part)


def breakable(name: str) -> list[Content]:
    """Let a long name wrap at slashes, and its long parts at punctuation. Copying the name gives the original text."""
    parts = re.split(r"(?:(?<=/)|(?<=::))(?=.)", name) if len(name) > SHORT_NAME else [name]
    first, *rest = (piece for part in parts for piece in (_PIECE.findall(part) if len(part) > SHORT_NAME else [part]))
    return [first, *([tag("wbr"), piece] for piece in rest)]


def with_code(text: str) -> list[Content]:
    """Format text in backticks as code."""
    return [tag("code", part) if at % 2 else part for at, part in enumerate(re.split(r"`([^`]+)`", text))]


def with_names(sentence: str, *names: object) -> list[Content]:
    """Replace {0}, {1} and so on in a sentence with the names, formatted as code."""
    parts = Formatter().parse(sentence)
    return [[with_code(text), field and tag("code", breakable(str(names[int(field)])))] for text, field, *_ in parts]


def laid_out(cards: Iterable[Element]) -> Element:
    """Lay out the cards. Consecutive narrow cards flow down two columns, so that none is stretched to match another."""
    groups = ((is_wide, [*some]) for is_wide, some in groupby(cards, lambda one: "wide" in one.get("class", "")))
    return tag("main", (some if is_wide or len(some) == 1 else tag("div.columns", some) for is_wide, some in groups))


def card(key: str, title: str, caption: Content, *content: Content, wide: bool = False) -> Element:
    return tag(
        "section.card.wide" if wide else "section.card", tag("h2", title), tag("p.caption", caption), content, id=key
    )


def figures(values: dict[str, str | None]) -> Element:
    return tag("dl", (tag("div", tag("dt", name), tag("dd", value)) for name, value in values.items() if value))
