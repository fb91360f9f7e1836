"""Cards for how much memory was held, when, and by which ops. The curve and the holders show the same peak."""

from collections.abc import Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element

from exporter.analysis.one_run import RunViews
from exporter.analysis.report.parts.bars import Bar, bars, exact
from exporter.analysis.report.parts.colors import BLUE, GREY, PALE
from exporter.analysis.report.parts.markup import Content, card, tag
from exporter.analysis.report.parts.plot import Plot, from_zero
from exporter.base.units import counted, duration, size, whole_percent
from exporter.sql.query import Row

_MOST_ALLOCATORS, _MOST_HOLDERS, _MOST_STRETCHES = 8, 8, 120
_PLACE = ("trace_id", "step", "occurrence", "task", "allocator")
_AT_PLACE = " AND ".join(f"{name} IS NOT DISTINCT FROM ${name}" for name in _PLACE)


def peaks(views: RunViews) -> list[Row]:
    """Return each allocator's step with the highest peak. Accelerators come first, then higher peaks."""
    return views.rows(
        """SELECT
            * EXCLUDE (limit_bytes), greatest(peak_bytes, peak_in_use_bytes) AS held_bytes,
            regexp_matches(allocator, '(?i)host|cpu') AS on_host,
            CASE WHEN NOT on_host THEN limit_bytes END AS limit_bytes,  -- a host's is a default, and not its size
            allocator || CASE WHEN count(DISTINCT task) OVER () > 1 THEN ' on ' || task ELSE '' END AS name
        FROM peak_memory
        WHERE held_bytes > 0
        QUALIFY row_number() OVER (
            PARTITION BY task, allocator ORDER BY held_bytes DESC, step IS NULL, peak_bytes DESC, step, trace_id
        ) = 1
        ORDER BY on_host, held_bytes DESC, name"""
    )


def _held(peak: Row) -> str:
    return size(peak["held_bytes"]) + (f" of {size(peak['limit_bytes'])}" if peak["limit_bytes"] else "")


def peak_figure(found: list[Row]) -> dict[str, str | None]:
    if not found:
        return {}
    is_whole = found[0]["peak_in_use_bytes"] is not None or found[0]["step"] is None
    return {"Peak memory" if is_whole else "Peak allocated within a step": _held(found[0])}


def _extent(peak: Row, has_steps: bool) -> str:
    if peak["step"] is not None:
        return f"step {peak['step']}"
    return "the time outside the steps" if has_steps else "the recording"


def memory(views: RunViews, found: list[Row], has_steps: bool) -> Iterator[Element]:
    if not found:
        return
    top, extent = found[0], _extent(found[0], has_steps)
    caption = "The most that each allocator held."
    if any(peak["peak_in_use_bytes"] is None for peak in found):
        caption += " One that keeps no count of its own is shown without earlier memory, such as weights."
    if len(found) > _MOST_ALLOCATORS:
        caption += f" These are {_MOST_ALLOCATORS} of {len(found):,}."
    colors = {"allocated meanwhile": BLUE, "not traced to an op": GREY, "free": PALE}
    allocators = bars([_allocator_bar(peak, has_steps) for peak in found[:_MOST_ALLOCATORS]], colors)
    if not top["peak_bytes"]:
        yield card("memory", "Memory", caption, allocators)
        return
    narrow = views.at_step(top["step"])
    yield card("memory", "Memory", caption, allocators, _curve(narrow, top, extent))
    yield from _holders(narrow, top, extent)


def _allocator_bar(peak: Row, has_steps: bool) -> Bar:
    within = peak["peak_bytes"] or 0
    parts = {
        "allocated meanwhile": within,
        "not traced to an op": peak["held_bytes"] - within,
        "free": peak["limit_bytes"] and peak["limit_bytes"] - peak["held_bytes"],
    }
    tip = [
        f"{peak['name']}, in {_extent(peak, has_steps)}",
        f"{exact(peak['held_bytes'], 'bytes')} held",
        peak["peak_bytes"] and f"{exact(within, 'bytes')} allocated meanwhile",
        peak["limit_bytes"] and f"{exact(peak['limit_bytes'], 'bytes')} at most",
    ]
    return Bar(peak["name"], _held(peak), parts, tip)


def _curve(views: RunViews, peak: Row, extent: str) -> list[Content]:
    rows = views.rows(
        f"""SELECT time_ns - first_ns AS at_ns, live_bytes
        FROM (
            SELECT
                *, min(time_ns) OVER () AS first_ns,
                floor((time_ns - first_ns) / (max(time_ns) OVER () - first_ns + 1) * {_MOST_STRETCHES}) AS stretch
            FROM memory_timeline WHERE {_AT_PLACE} AND time_ns IS NOT NULL AND live_bytes IS NOT NULL
        )
        QUALIFY row_number() OVER (PARTITION BY stretch ORDER BY live_bytes DESC, time_ns) = 1
            OR time_ns = max(time_ns) OVER (PARTITION BY stretch)
        ORDER BY time_ns""",
        **{name: peak[name] for name in _PLACE},
    )
    if len(rows) < 3 or 100 * peak["peak_bytes"] < peak["held_bytes"]:
        return []
    plot = Plot(from_zero(rows[-1]["at_ns"], duration), from_zero(peak["peak_bytes"], size))
    ends = [*(row["at_ns"] for row in rows), plot.x.high]
    stairs = [(at, max(0, row["live_bytes"])) for row, edges in zip(rows, pairwise(ends), strict=True) for at in edges]
    plot.line([(stairs[0][0], 0), *stairs], BLUE)
    for row, (left, right) in zip(rows, pairwise(ends), strict=True):
        plot.band(left, right, [f"{peak['name']} at {duration(left)}", exact(row["live_bytes"], "bytes")])
    caption = f"What {peak['name']} allocated in {extent}, and had not yet freed."
    if "GPU" in peak["allocator"]:
        caption += " The host allocates as it launches ops, which may be long before they run."
    return [tag("p.caption", caption), plot.draw("time since the first allocation")]


def _holders(views: RunViews, peak: Row, extent: str) -> Iterator[Element]:
    rows = views.rows(
        f"""SELECT *, count(*) OVER () AS holders FROM peak_contributors WHERE {_AT_PLACE}
        ORDER BY held_bytes DESC, op_name LIMIT {_MOST_HOLDERS}""",
        **{name: peak[name] for name in _PLACE},
    )
    if not any(row["op_name"] for row in rows):
        return

    def bar(name: str, kind: str, held_bytes: int) -> Bar:
        figure = f"{size(held_bytes)} · {whole_percent(held_bytes / peak['held_bytes'])}"
        return Bar(name, figure, {kind: held_bytes}, [exact(held_bytes, "bytes")])

    shown = [
        bar(row["op_name"] or "(op not recorded)", "one op" if row["op_name"] else "the rest", row["held_bytes"])
        for row in rows
    ]
    if others := rows[0]["holders"] - len(rows):
        rest = peak["peak_bytes"] - sum(row["held_bytes"] for row in rows)
        shown.append(bar(counted(others, "other op"), "the rest", rest))
    if earlier := peak["held_bytes"] - peak["peak_bytes"]:
        shown.append(bar("Not traced to an op, such as weights and inputs", "the rest", earlier))
    caption = f"The {size(peak['held_bytes'])} at which {peak['name']} peaked in {extent}, by the op that allocated it."
    yield card("holders", "Who held the peak", caption, bars(shown, {"one op": BLUE, "the rest": GREY}))
