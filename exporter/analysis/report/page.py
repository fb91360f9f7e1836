"""Choose the page for the runs that were named, and make one HTML file of it."""

from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import tostring

from exporter.analysis.compare import with_labels
from exporter.analysis.document import Document, deliver
from exporter.analysis.history import history_of
from exporter.analysis.one_run import only_run
from exporter.analysis.report.history_page import history_page
from exporter.analysis.report.parts.colors import hatching
from exporter.analysis.report.parts.markup import Content, tag, with_code
from exporter.analysis.report.run_page import run_page
from exporter.base.units import listed, pairs
from exporter.lake.labels import Labels, checked
from exporter.lake.root import Chosen, Lake
from exporter.sql.retry import on_fresh_snapshots
from exporter.storage.filesystem import Location, Options

_FILES = ("report.css", "tips.js", "tables.js", "timeline.js")  # the page works without the scripts
_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"


def report(
    lake: Location,
    output: Location | None = None,
    *,
    run: str | Iterable[str] | None = None,
    against: str | None = None,
    labels: Labels | None = None,
    storage_options: Options | None = None,
) -> Document:
    """Return one HTML page, and write it to `output` if that is given.

    `run` is a name, a glob or several, and `labels` keeps the runs that have all those labels. For one run, the page
    has its verdict, findings and charts, and `against` names a base to compare it with. For several runs, the page has
    their history.
    """
    names = list(filter(None, [run] if run is None or isinstance(run, str) else run))
    page, warnings = _page(Lake(lake, storage_options), names, against, checked(labels))
    return deliver(page, output, storage_options, warnings)


@on_fresh_snapshots
def _page(lake: Lake, names: list[str], against: str | None, labels: dict[str, str]) -> tuple[str, list[str]]:
    named = [one for name in names for one in lake.choose(name)]
    named = named or [Chosen(state) for state in lake.with_data() if state.run != against]
    chosen = {one.name: one for one in with_labels(named, labels)}
    if len(chosen) > 1 and not against:
        history = history_of(lake, list(chosen.values()))
        title = f"History of {listed(names, 3) or 'all runs'}" + (f" with {pairs(labels)}" if labels else "")
        return _html(title, history_page(history), history["warnings"]), history["warnings"]
    run = only_run(sorted(chosen))
    body, warnings = run_page(lake, run, against)
    return _html(run, body, warnings), warnings


def _html(title: str, body: list[Content], warnings: list[str]) -> str:
    style, *scripts = ((Path(__file__).parent / name).read_text(encoding="utf-8") for name in _FILES)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"{title} - steplake report"),
        tag("style", style),
        tag("script", '"use strict";document.documentElement.classList.add("js");\n', scripts),
    )
    notes = (tag("p.warning", with_code(f"Note: {warning}.")) for warning in warnings)
    page = tag("body", hatching(), tag("p.caption", "steplake report"), tag("h1", title), notes, body)
    return f"<!DOCTYPE html>\n{tostring(tag('html', head, page, lang='en'), 'unicode', method='html')}\n"
