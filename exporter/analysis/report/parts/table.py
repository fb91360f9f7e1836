"""Tables. With scripts, a long table can be searched and sorted. Without them, it shows its first rows."""

import zlib
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element, tostring

from exporter.analysis.report.parts.markup import Content, breakable, tag

_PLAIN_ROWS = 500  # the rest are compressed, to a tenth of their size


@dataclass(frozen=True)
class Column:
    title: str
    key: str
    show: Callable[[Any], str] | None = None  # formats a number; None for text
    unit: str | None = None  # of the exact value that a tooltip gives
    is_minor: bool = False  # a phone shows it below the first column


def _cell(column: Column, value: Any) -> Element:
    if value is None or value == "":
        return tag("td")
    minor = ".minor" if column.is_minor else ""
    if column.show is None:
        return tag(f"td{minor}", breakable(value))
    return tag(f"td.n{minor}", column.show(value), data_n=f"{value:.15g}", data_h=column.title if minor else None)


def table(columns: Sequence[Column], rows: Sequence[Mapping[str, Any]], searches: str) -> list[Content]:
    """Return a table without its empty columns. `searches` is the plural noun for its rows."""
    columns = [column for column in columns if any(row[column.key] not in (None, "") for row in rows)]
    heads = (
        tag(
            "th.n" if column.show else "th",
            tag("button", column.title, type="button"),
            scope="col",
            data_unit=column.unit,
        )
        for column in columns
    )
    body = [tag("tr", (_cell(column, row[column.key]) for column in columns)) for row in rows]
    rest = "".join(tostring(row, "unicode", method="html") for row in body[_PLAIN_ROWS:])
    packed = b64encode(zlib.compress(rest.encode())).decode() if rest else None
    drawn = tag("table", tag("thead", tag("tr", heads)), tag("tbody", body[:_PLAIN_ROWS], data_more=packed))
    search = tag("input.scripted", type="search", placeholder=f"Search {searches}", aria_label=f"Search {searches}")
    foot = tag("p.scripted", tag("span.count", role="status"), " ", tag("button.more", "Show more", type="button"))
    note = tag("noscript", f"Without scripts, only the first {_PLAIN_ROWS} {searches} show.") if rest else None
    return [tag("div.searchable", search, drawn, foot, note)]
