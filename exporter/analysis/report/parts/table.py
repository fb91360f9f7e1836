"""Tables. With scripts, a long one can be searched and sorted; without, it shows every row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

from exporter.analysis.report.parts.markup import SHORT_NAME, Content, breakable, tag


@dataclass(frozen=True)
class Column:
    title: str
    key: str
    show: Callable[[Any], str] | None = None  # for a number
    is_minor: bool = False  # a phone shows it below the first column


def _cell(column: Column, value: Any) -> Element:
    if value is None or value == "":
        return tag("td")
    if column.show is None:
        return tag("td" + ".minor" * column.is_minor + ".long" * (len(value) > SHORT_NAME), breakable(value))
    label = column.title if column.is_minor else None
    return tag("td.n" + ".minor" * column.is_minor, column.show(value), data_n=f"{value:.15g}", data_h=label)


def table(columns: Sequence[Column], rows: Sequence[Mapping[str, Any]], searches: str | None = None) -> list[Content]:
    """Columns that are empty throughout are left out. `searches` names the rows, if they can be searched."""
    columns = [column for column in columns if any(row[column.key] not in (None, "") for row in rows)]
    heads = (
        tag(
            "th" + ".n" * bool(column.show) + ".minor" * column.is_minor,
            tag("button", column.title, type="button") if searches else column.title,
            scope="col",
        )
        for column in columns
    )
    body = (tag("tr", (_cell(column, row[column.key]) for column in columns)) for row in rows)
    drawn = tag("table", tag("thead", tag("tr", heads)), tag("tbody", body))
    if searches is None:
        return [drawn]
    search = tag("input.scripted", type="search", placeholder=f"Search {searches}", aria_label=f"Search {searches}")
    foot = tag("p.scripted", tag("span.count", role="status"), " ", tag("button.more", "Show more", type="button"))
    return [tag("div.searchable", search, drawn, foot)]
