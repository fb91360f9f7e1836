"""Put findings and pictures together as one HTML file."""

import json
from html import escape
from pathlib import Path

from exporter.analysis.compare import judge
from exporter.analysis.document import Document, deliver
from exporter.analysis.findings import findings
from exporter.analysis.findings.finding import Finding, Level
from exporter.analysis.one_run import RunViews, first_runs, only_run
from exporter.analysis.report.sections import Section, comparison_section, sections
from exporter.base.errors import MissingExtraError
from exporter.base.units import counted, duration, size
from exporter.lake.root import Lake
from exporter.sql.retry import on_fresh_snapshots
from exporter.storage.filesystem import Location, Options

_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"


@on_fresh_snapshots
def report(
    lake: Location,
    output: Location | None = None,
    *,
    run: str | None = None,
    against: str | None = None,
    storage_options: Options | None = None,
) -> Document:
    """Return findings and charts as one HTML page, and write it to `output` if that is given.

    The page is of one run, or else of the first twelve. `against` names a run to compare with.
    """
    page, warnings = _page(Lake(lake, storage_options), run, against)
    return deliver(page, output, storage_options, warnings)


def _page(lake: Lake, run: str | None, against: str | None) -> tuple[str, list[str]]:
    """Return the page, and any warnings."""
    try:
        from plotly.offline import get_plotlyjs
    except ImportError:
        raise MissingExtraError("the report", "report") from None
    runs = [name for name in lake.run_names(run) if run or name != against]
    runs, warnings = first_runs([only_run(runs)] if against else runs)
    links = "".join(f'<a href="#run-{i}">{escape(name)}</a>' for i, name in enumerate(runs))
    articles = "".join(_article(index, RunViews(lake, name), against) for index, name in enumerate(runs))
    style, script = ((Path(__file__).parent / f"report.{kind}").read_text(encoding="utf-8") for kind in ("css", "js"))
    page = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<link rel="icon" href="data:,">
<title>{escape(runs[0] if len(runs) == 1 else counted(len(runs), "run"))} - steplake report</title>
<style>{style}</style>
</head>
<body>
{f"<nav>{links}</nav>" if len(runs) > 1 else ""}
{"".join(f'<p class="caption">Note: {escape(warning)}.</p>' for warning in warnings)}
{articles}
<script>{get_plotlyjs()}</script>
<script>{script}</script>
</body>
</html>
"""
    return page, warnings


def _article(index: int, views: RunViews, against: str | None) -> str:
    comparison = None
    pictures: list[Section] = []
    if against:
        comparison, ops = judge(views.lake, against, views.run)
        pictures += comparison_section(comparison, [op for op in ops if op["change_ns"]][:8])
    found = "".join(map(_finding, findings(views, comparison)))
    pictures += sections(views)
    return f"""<article id="run-{index}">
<header><p class="brand">steplake report</p><h1>{escape(views.run)}</h1>{_headline(views)}</header>
{f'<h2>Findings</h2><ol class="findings">{found}</ol>' if found else ""}
{"" if found or pictures else '<p class="caption">This run holds no timings and no tf.data model.</p>'}
<div class="pictures">{"".join(map(_section, pictures))}</div>
</article>
"""


def _headline(views: RunViews) -> str:
    (row,) = views.rows(
        """SELECT _step_count(step, occurrence, capture, trace_id) AS steps,
            median(wall_ns) AS median_ns, max(wall_ns) AS slowest_ns, max(peak_bytes) AS peak_bytes
        FROM step_summary"""
    )
    figures = {
        "Traced steps": row["steps"] and f"{row['steps']:,}",
        "Median step" if row["steps"] else "Span of ops": row["median_ns"] and duration(row["median_ns"]),
        "Slowest step": row["steps"] > 1 and row["slowest_ns"] and duration(row["slowest_ns"]),
        "Peak allocated in a step": row["peak_bytes"] and size(row["peak_bytes"]),
    }
    items = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in figures.items() if value)
    return f"<dl>{items}</dl>"


def _finding(finding: Finding) -> str:
    sentence = escape(finding.sentence).format(*(f"<code>{escape(str(name))}</code>" for name in finding.names))
    rank = "minor" if finding.level is Level.NOTE else "major"
    advice = f'<p class="advice">Try: {escape(finding.advice)}</p>' * bool(finding.advice)
    return (
        f'<li class="{rank}"><strong>{escape(finding.title)}.</strong> {sentence}{advice}'
        f"<details><summary>Query</summary><pre>{escape(finding.rule)}</pre></details></li>"
    )


def _section(section: Section) -> str:
    figure = json.dumps(section.figure, separators=(",", ":")).replace("<", "\\u003c")
    return (
        f'<section class="{section.key}"><h2>{escape(section.title)}</h2>'
        f'<p class="caption">{escape(section.caption)}</p>'
        f'<div class="chart"></div><script type="application/json">{figure}</script></section>\n'
    )
