"""Compiled programs: their memory, their latency and their compilations."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from exporter.analysis.one_run import RunViews
from exporter.analysis.report.cards.sides import Side
from exporter.analysis.report.parts.bars import Bar, bars, exact, some_of
from exporter.analysis.report.parts.colors import BLUE, GREEN, GREY, ORANGE, RED
from exporter.analysis.report.parts.markup import Content, card, tag
from exporter.base.text import shorten
from exporter.base.units import counted, duration, size
from exporter.sql.query import Row

Names = dict[tuple[str, int | None], str]

_MOST_PROGRAMS, _MOST_HOLDERS, _MOST_BARS = 4, 5, 8
_KINDS = {"argument": "arguments", "output": "results", "temp": "temporaries", "constant": "constants"}
_MEMORY_COLORS = dict(zip(_KINDS.values(), (BLUE, GREEN, ORANGE, GREY), strict=True))

_HOLDERS = f"""
    SELECT
        kind, coalesce(if(kind = 'argument', NULL, coalesce(folded, layer)), op_name, '(unnamed)') AS holder,
        sum(size_bytes) AS size_bytes, count(*) AS buffers, arg_max(shape, size_bytes) AS shape
    FROM program_buffers LEFT JOIN _folded_layers USING (run, layer)
    WHERE (module, program_id) IS NOT DISTINCT FROM ($module, $program_id)
    GROUP BY 1, 2 ORDER BY 3 DESC, 2, 1 LIMIT {_MOST_HOLDERS}"""

_LATENCIES = f"""
    SELECT
        module, program_id, count(*) AS executions, count(DISTINCT device) AS devices, count(*) OVER () AS listed,
        quantile_cont(duration_ns::DOUBLE, [0.5, 0.9, 0.99, 1]) AS times
    FROM program_executions WHERE duration_ns IS NOT NULL
    GROUP BY module, program_id ORDER BY sum(duration_ns) DESC, module, program_id LIMIT {_MOST_BARS}"""


def program_memory(views: RunViews, names: Names) -> Iterator[Element]:
    """Yield the card of the largest programs' memory. Programs under 1% of the largest are counted but not shown."""
    programs = views.rows("FROM program_memory WHERE total_bytes > 0 ORDER BY total_bytes DESC, module, program_id")
    shown = [one for one in programs if 100 * one["total_bytes"] >= programs[0]["total_bytes"]][:_MOST_PROGRAMS]
    if shown:
        caption = "What the compiler set aside on one device, and its largest holders at the peak."
        if len(shown) < len(programs):
            caption += f" These are the largest {len(shown)} of {len(programs):,} programs."
        yield card(
            "program-memory", "Memory of the programs", caption, [_one_program(views, one, names) for one in shown]
        )


def _one_program(views: RunViews, program: Row, names: Names) -> list[Content]:
    parts = {
        "arguments": program["argument_bytes"],
        "results": program["output_bytes"] - program["alias_bytes"],
        "temporaries": program["temp_bytes"],
    }
    tip = [exact(program["total_bytes"], "bytes"), *(f"{part}: {exact(n, 'bytes')}" for part, n in parts.items())]
    holders = [
        Bar(
            row["holder"],
            size(row["size_bytes"]),
            {_KINDS[row["kind"]]: row["size_bytes"]},
            [f"{exact(row['size_bytes'], 'bytes')} of {_KINDS[row['kind']]}", row["shape"] and shorten(row["shape"])],
            counted(row["buffers"], "buffer") if row["buffers"] > 1 else shorten(row["shape"] or ""),
        )
        for row in views.rows(_HOLDERS, module=program["module"], program_id=program["program_id"])
    ]
    whole = Bar("In all", size(program["total_bytes"]), parts, tip)
    return [tag("h3", _name(program, names)), bars([whole, *holders], _MEMORY_COLORS)]


def program_names(sides: list[Side]) -> Names:
    """Return each program's display name, numbered within its module as on the op cards."""
    return {(op["module"], op["program_id"]): op["program"] for side in sides for op in side.ops if op["program"]}


def _name(program: Row, names: Names) -> str:
    return names.get((program["module"], program["program_id"])) or program["module"] or "(unnamed)"


def latency(views: RunViews, names: Names) -> Iterator[Element]:
    if rows := views.rows(_LATENCIES):
        caption = f"How long one execution takes on one device.{some_of(rows, 'programs')}"
        colors = {"to the median": BLUE, "to p90": ORANGE, "to p99": RED}
        yield card("latency", "Latency", caption, bars([_latency_bar(row, names) for row in rows], colors))


def _latency_bar(row: Row, names: Names) -> Bar:
    median, p90, p99, _ = row["times"]
    parts = {"to the median": median, "to p90": p90 - median, "to p99": p99 - p90}
    tip = [f"{name}: {exact(ns)}" for name, ns in zip(("Median", "p90", "p99", "Longest"), row["times"], strict=True)]
    note = counted(row["executions"], "execution")
    if row["executions"] > 1:
        note += f" · p90 {duration(p90)} · p99 {duration(p99)}"
    return Bar(_name(row, names), duration(median), parts, tip, note)


def compilations(views: RunViews) -> Iterator[Element]:
    rows = views.rows(
        f"""FROM (
            SELECT *, count(*) OVER () AS listed FROM compilations WHERE duration_ns > 0
            ORDER BY duration_ns DESC, start_ns LIMIT {_MOST_BARS}
        ) ORDER BY start_ns"""
    )
    shown = [
        Bar(
            row["function"] or "(unnamed)",
            duration(row["duration_ns"]),
            {"compiling": row["duration_ns"]},
            [exact(row["duration_ns"]), row["input_shapes"] and shorten(row["input_shapes"])],
            " · ".join(filter(None, [None if row["step"] is None else f"step {row['step']}", _new_shapes(row, rows)])),
        )
        for row in rows
    ]
    if shown:
        caption = f"The calls that traced or compiled a function, in order.{some_of(rows, 'compilations')}"
        yield card("compilations", "Compilations", caption, bars(shown, {"compiling": RED}))


def _new_shapes(row: Row, rows: list[Row]) -> str:
    """Return the shapes that not all of the function's compilations have."""
    programs = [(one["input_shapes"] or "").split(", ") for one in rows if one["function"] == row["function"]]
    own = dict.fromkeys((row["input_shapes"] or "").split(", "))
    return ", ".join([shape for shape in own if not all(shape in one for one in programs if any(one))][:3])
