"""Time by step, and the critical path."""

from collections.abc import Iterator
from itertools import groupby
from xml.etree.ElementTree import Element

from exporter.analysis.one_run import RunViews
from exporter.analysis.report.cards.causes import COLORS, WORDS
from exporter.analysis.report.parts.bars import Bar, bars, exact
from exporter.analysis.report.parts.colors import BLUE, GREY, INK, legend
from exporter.analysis.report.parts.markup import card
from exporter.analysis.report.parts.plot import Plot, from_zero, slots
from exporter.base.units import counted, duration
from exporter.sql.query import Row

_MOST_COLUMNS, _MOST_LINKS = 100, 10
_BETWEEN_OPACITY = 0.45
_STEP_CAUSES = f"""
    WITH steps AS (
        SELECT
            s.step, s.occurrence, s.trace_id, any_value(host) AS host, any_value(capture) AS capture,
            any_value(s.start_ns) AS start_ns, any_value(wall_ns) AS wall_ns, sum(duration_ns) AS whole_ns
        FROM _main_steps AS s
        JOIN _causes USING (trace_id, step, occurrence)
        GROUP BY ALL
    ),
    slowest_hosts AS (
        FROM steps
        QUALIFY row_number() OVER (
            PARTITION BY step, occurrence, coalesce(capture, trace_id::VARCHAR) ORDER BY wall_ns DESC, trace_id
        ) = 1
    ),
    shown AS (
        FROM (
            SELECT
                *, count(*) OVER () AS steps, (SELECT median(wall_ns) FROM steps) AS median_ns,
                (SELECT count(DISTINCT host) > 1 FROM steps) AS has_hosts,
                ntile({_MOST_COLUMNS}) OVER (ORDER BY CASE WHEN host IS NULL THEN step END, start_ns, trace_id) AS place
            FROM slowest_hosts
        )
        QUALIFY row_number() OVER (PARTITION BY place ORDER BY whole_ns DESC, step) = 1
    )
    SELECT shown.*, is_between, cause, duration_ns, detail
    FROM shown
    JOIN _causes USING (trace_id, step, occurrence)
    ORDER BY place, is_between, list_position({[*WORDS]}, cause)"""


def step_causes(views: RunViews) -> Iterator[Element]:
    rows = views.rows(_STEP_CAUSES)
    columns = [list(causes) for _, causes in groupby(rows, lambda row: row["place"])]
    if len(columns) < 2:
        return
    first = rows[0]
    labels = [str(causes[0]["step"]) for causes in columns]
    plot = Plot(
        slots(labels, 32 // (2 + max(map(len, labels))) or 1), from_zero(max(r["whole_ns"] for r in rows), duration)
    )
    for at, causes in enumerate(columns):
        bottom = 0
        for row in causes:
            top, opacity = bottom + row["duration_ns"], _BETWEEN_OPACITY if row["is_between"] else 1
            plot.box(at - 0.4, at + 0.4, bottom, top, COLORS[row["cause"]], opacity)
            bottom = top
        plot.band(at - 0.5, at + 0.5, _step_tip(causes))
    plot.line([(plot.x.low, first["median_ns"]), (plot.x.high, first["median_ns"])], INK, dashed=True)
    caption = "What each traced step spent its time on. The dashed line is the median step."
    if any(row["is_between"] and row["duration_ns"] > plot.y.high / 100 for row in rows):
        caption += " Pale parts lie between a step and the next."
    if first["steps"] > len(columns):
        caption += f" Each column is the slowest of up to {-(-first['steps'] // len(columns)):,} steps."
    caption += " Each step is shown on its slowest host." if first["has_hosts"] else ""
    shown = {WORDS[cause]: color for cause, color in COLORS.items() if any(row["cause"] == cause for row in rows)}
    yield card("steps", "Steps", caption, legend(shown), plot.draw("step"), wide=True)


def _step_tip(causes: list[Row]) -> list[str]:
    step = causes[0]
    where = f" on {step['host']}" if step["has_hosts"] else ""
    lines = [f"Step {step['step']}{where}: {exact(step['wall_ns'])}"]
    for row in sorted(causes, key=lambda row: (row["is_between"], -row["duration_ns"])):
        line = f"{'then ' if row['is_between'] else ''}{duration(row['duration_ns'])} {WORDS[row['cause']]}"
        lines.append(f"{line}, above all {row['detail']}" if row["detail"] else line)
    return lines


def critical_path(views: RunViews, step: Row, extent: str) -> Iterator[Element]:
    """Yield the critical path's card, unless the path runs for under half of the step and would blame the wrong ops."""
    rows = views.rows(
        f"""FROM (
            SELECT *, count(*) OVER () AS length, sum(duration_ns) OVER () AS busy_ns, sum(wait_ns) OVER () AS waited_ns
            FROM critical_path WHERE trace_id = $trace_id ORDER BY duration_ns + wait_ns DESC LIMIT {_MOST_LINKS}
        ) ORDER BY position""",
        trace_id=step["trace_id"],
    )
    if len(rows) < 2 or 2 * rows[0]["busy_ns"] < step["wall_ns"]:
        return
    chain, has_devices = rows[0], len({row["device"] for row in rows}) > 1
    caption = (
        f"{extent.capitalize()}, a chain of {counted(chain['length'], 'op')} runs for "
        f"{duration(chain['busy_ns'])} and waits for {duration(chain['waited_ns'])}, of {duration(step['wall_ns'])}."
    )
    caption += f" These are its {len(rows)} longest links, in order." if len(rows) < chain["length"] else ""
    links = [
        Bar(
            row["op_name"],
            duration((row["wait_ns"] or 0) + row["duration_ns"]),
            {"waiting before": row["wait_ns"], "running": row["duration_ns"]},
            [
                f"Link {row['position']}, on {row['device']}",
                f"Waits {exact(row['wait_ns'] or 0)}, then runs {exact(row['duration_ns'])}",
            ],
            row["device"] if has_devices else None,
        )
        for row in rows
    ]
    yield card("path", "Critical path", caption, bars(links, {"waiting before": GREY, "running": BLUE}))
