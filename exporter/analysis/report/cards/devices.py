"""Time by device and by host."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from exporter.analysis.one_run import RunViews
from exporter.analysis.report.cards.causes import COLORS, WORDS
from exporter.analysis.report.parts.bars import Bar, bars, exact
from exporter.analysis.report.parts.colors import BLUE, PALE, RED
from exporter.analysis.report.parts.markup import Content, card, tag
from exporter.base.units import duration, in_natural_order, listed, whole_percent
from exporter.sql.catalog import finding_query
from exporter.sql.query import Row

_MOST_BARS = 16
_DEVICE_COLORS = {WORDS[cause]: COLORS[cause] for cause in ("compute", "copy", "collective", "unknown")} | {
    "idle": PALE
}

# A device has no row for a step in which none of its work was recorded.
_DEVICES = """
    WITH doubted AS (
        SELECT trace_id, step, occurrence, device, duration_ns AS unknown_ns FROM step_causes WHERE cause = 'unknown'
    ),
    -- step_breakdown counts RecvTensor with the collectives, and the causes count it as a copy.
    exposed AS (SELECT trace_id, step, occurrence, device, sum(exposed_ns) AS exposed_ns FROM collectives GROUP BY ALL),
    every_step AS (
        SELECT
            devices.device, s.wall_ns, b.wall_ns IS NOT NULL AND b.compute_ns IS NULL AS lacks_kernels,
            b.compute_ns, copy_ns, transfer_ns, coalesce(idle_ns, s.wall_ns) AS rest_ns,
            CASE
                WHEN EXISTS (FROM op_kinds WHERE role = 'transfer') THEN least(transfer_ns, coalesce(exposed_ns, 0))
                ELSE transfer_ns
            END AS collective_ns,
            CASE
                WHEN lacks_kernels THEN rest_ns
                WHEN d.device = devices.device OR b.wall_ns IS NULL
                    THEN least(rest_ns, greatest(0, lost_ns, unknown_ns))
                ELSE coalesce(lost_ns, 0)
            END AS unseen_ns
        FROM (SELECT DISTINCT trace_id, device FROM step_breakdown) AS devices
        JOIN _main_steps AS s USING (trace_id)
        LEFT JOIN step_breakdown AS b ON (b.trace_id, b.step, b.occurrence, b.device)
            IS NOT DISTINCT FROM (s.trace_id, s.step, s.occurrence, devices.device)
        LEFT JOIN exposed AS e ON (e.trace_id, e.step, e.occurrence, e.device)
            IS NOT DISTINCT FROM (s.trace_id, s.step, s.occurrence, devices.device)
        LEFT JOIN doubted AS d
            ON (d.trace_id, d.step, d.occurrence) IS NOT DISTINCT FROM (s.trace_id, s.step, s.occurrence)
        WHERE s.wall_ns > 0 AND (s.step IS NOT NULL) = $has_steps
    )
    SELECT
        device, avg(wall_ns) AS wall_ns, count(compute_ns) > 0 OR NOT bool_or(lacks_kernels) AS is_known,
        {
            'computing': avg(coalesce(compute_ns, 0)),
            'copies': avg(coalesce(copy_ns + transfer_ns - collective_ns, 0)),
            'communication': avg(coalesce(collective_ns, 0)),
            'not recorded': avg(unseen_ns),
            'idle': avg(rest_ns - unseen_ns)
        } AS parts,
        _is_accelerator(device) AS is_accelerator
    FROM every_step
    GROUP BY device"""

_TASKS = """
    SELECT task, median(busy_ns) AS busy_ns, median(slowdown) AS slowdown
    FROM stragglers ANTI JOIN _side_steps USING (trace_id, step, occurrence)
    WHERE job <> 'ps' AND busy_ns IS NOT NULL
    GROUP BY task ORDER BY busy_ns DESC, task"""


def devices(views: RunViews, has_steps: bool) -> Iterator[Element]:
    rows = views.rows(_DEVICES, has_steps=has_steps)
    if not rows:
        return
    caption = "The mean step on each device." if has_steps else "The whole profile on each device."
    caption += " Whatever compute hides counts as computing."
    left_out = _left_out(views, {row["device"] for row in rows})
    if len(rows) > _MOST_BARS:
        caption += f" Of {len(rows):,} devices, these are the busiest and the least busy."
        rows = [row for row in rows if row["is_accelerator"]] or rows
        rows = _both_ends(sorted(rows, key=lambda row: row["parts"]["computing"]))
    rows.sort(key=lambda row: (not row["is_accelerator"], in_natural_order(row["device"])))
    yield card("devices", "Devices", caption, bars(list(map(_device_bar, rows)), _DEVICE_COLORS), left_out)


def _both_ends(rows: list[Row]) -> list[Row]:
    return rows if len(rows) <= _MOST_BARS else rows[: _MOST_BARS // 2] + rows[-_MOST_BARS // 2 :]


def _left_out(views: RunViews, shown: set[str]) -> list[Content]:
    known = views.rows(
        """SELECT device, bool_or(has_work) AS has_work FROM (
            SELECT device, false AS has_work FROM device_inventory WHERE _is_accelerator(device)
            UNION SELECT device, true FROM _device_steps
        ) GROUP BY device"""
    )
    reasons = {False: "no op was recorded on them", True: "their ops lie in none of these steps"}
    notes: list[Content] = []
    for has_work, reason in reasons.items():
        if names := {row["device"] for row in known if row["has_work"] == has_work} - shown:
            in_order = sorted(names, key=in_natural_order)
            notes.append(tag("p.caption", f"Left out, since {reason}: {listed(in_order)}."))
    return notes


def _device_bar(row: Row) -> Bar:
    parts = row["parts"]
    busy = f"computes {whole_percent(parts['computing'] / row['wall_ns'])}" if row["is_known"] else "kernels unknown"
    return Bar(row["device"], busy, parts, [row["device"], *(f"{k}: {exact(v)}" for k, v in parts.items() if v)])


def stragglers(views: RunViews) -> tuple[Element | None, list[Element]]:
    """Return a "no straggler" note unless a finding names one, and a card if there are several hosts."""
    tasks, late = views.rows(_TASKS), views.first(finding_query("straggler"))
    if len(tasks) < 2:
        several = views.first("SELECT 1 FROM step_summary HAVING count(DISTINCT host) > 1")
        why = "its hosts share no step that could be compared" if several else "this run has one host"
        return tag("p.checked", f"No straggler was looked for: {why}."), []
    shown = [
        Bar(
            task["task"],
            duration(task["busy_ns"]),
            {"the straggler" if late and task["task"] == late["task"] else "others": task["busy_ns"]},
            [exact(task["busy_ns"]), task["slowdown"] and f"{task['slowdown']:.2f} times the median host"],
        )
        for task in _both_ends(tasks)
    ]
    caption = "How long each host's busiest device computes in the median step."
    if len(tasks) > _MOST_BARS:
        caption += f" Of {len(tasks):,} hosts, these are the slowest and the fastest."
    line = f"No straggler: none of the {len(tasks):,} hosts works a fifth longer than its peers in most steps."
    hosts = card("hosts", "Hosts", caption, bars(shown, {"the straggler": RED, "others": BLUE}))
    return None if late else tag("p.checked", line), [hosts]
