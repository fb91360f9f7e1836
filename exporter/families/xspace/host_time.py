"""What the host did while a device may have been waiting for it. The rules are in docs/explain.md."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.events import Events, matches
from exporter.families.xspace.executions import function_key
from exporter.families.xspace.input_stages import Stage
from exporter.families.xspace.links import Links
from exporter.families.xspace.lookup import Span, all_of, any_of, by_time, follow, has_any, look_up, only, rows_where
from exporter.families.xspace.vocabulary import Name, Sort
from exporter.tables import declarations
from exporter.tables.arrays import assemble, choose_text, constant, map_text, spread, used_text


def host_spans(
    events: Events,
    links: Links,
    is_marker: pa.Array,
    waits: pa.Array,
    stages: Mapping[int, Counter[Stage]],
    is_unrecorded: pa.Array,
) -> pa.Table:
    """Return event_id, cause and name."""
    is_timed = all_of(events.on_host, events.has_place, pc.less(*events.times))
    is_function = pc.and_not(events.function_calls.is_valid(), links.for_input)
    is_dispatch = pc.and_(is_timed, pc.or_(is_function, events.named(Name.JAX_CALL)))
    compiles = pc.and_(is_timed, _compiles(events, is_dispatch))
    is_main = _dispatches_main_program(events, links, is_dispatch)
    calls = pc.and_not(_calls_of_the_loop(events, is_timed, pc.and_(is_marker, events.on_host), is_main), compiles)

    # A JAX loop reads its batches from a Python iterator.
    is_next = all_of(is_timed, events.named(Name.NEXT_ELEMENT), events.nearest(compiles).is_null())
    in_loop = any_of(calls, calls.take(events.nearest(calls)))
    fetches = all_of(is_next, in_loop, events.nearest(is_next).is_null())
    fetches = pc.and_not(fetches, events.among(events.nearest(fetches).filter(waits)))  # those know the stage
    waits = pc.and_not(waits, _reads_ahead(events, pc.or_(is_marker, is_dispatch)))

    found = pc.case_when(pc.make_struct(compiles, pc.or_(waits, fetches), is_unrecorded, calls), 0, 1, 2, 3)
    rows = events.rows.filter(pc.and_(is_timed, found.is_valid()))
    wait_rows = rows.filter(waits.take(rows))
    limiting = [str(parts.most_common(1)[0][0]) if (parts := stages.get(n)) else None for n in wait_rows.to_pylist()]
    names = choose_text(
        waits.take(rows),
        look_up(rows, wait_rows, pa.array(limiting, pa.string()).dictionary_encode()),
        span_names(events, rows),
    )
    causes = spread(("compile", "input", "unknown", "host"), found.take(rows))
    return pa.table({"event_id": rows, "cause": causes, "name": names})


def span_names(events: Events, rows: pa.Array) -> pa.Array:
    return map_text(used_text(events.names.take(rows)), _readable)


def span_rows(events: Events, spans: pa.Table, steps: pa.Array, space: dict[str, Any]) -> pa.Table:
    rows = spans["event_id"].combine_chunks()
    starts, ends = (times.take(rows) for times in events.times)
    columns = dict(zip(spans.column_names, spans.columns, strict=True)) | {
        "run": constant(space["run"], len(rows)),
        "step": steps.take(rows),
        "trace_id": pa.repeat(pa.scalar(space["trace_id"], pa.int64()), len(rows)),
        "plane_index": events.planes.take(rows),
        "line": events.lines.take(rows),
        "start_ns": starts,
        "duration_ns": pc.subtract(ends, starts),
    }
    return assemble(declarations.table("xplane_host_spans"), columns)


def unrecorded_ops(events: Events) -> pa.Array:
    """Tell TensorFlow's eager calls, if they take a fifth of a CPU's profile and mostly have no op event."""
    is_eager = all_of(events.named(Name.EAGER_OP), events.has_place)
    is_eager = pc.and_not(is_eager, events.named(Sort.ABOUT_DATA))
    if not has_any(is_eager) or has_any(events.on_device):
        return pa.repeat(False, len(events))
    is_op = pc.and_not(events.is_op, events.named(Name.ITERATOR))
    eager_ns, op_ns = ((pc.sum(events.summed_ps.filter(wanted)).as_py() or 0) / 1000 for wanted in (is_eager, is_op))
    span_ns = pc.max(events.times[1]).as_py() - pc.min(events.times[0]).as_py()
    return pc.and_(is_eager, eager_ns > max(span_ns / 5, 2 * op_ns))


def _reads_ahead(events: Events, is_of_loop: pa.Array) -> pa.Array:
    """Tell the eager calls of other threads than the loop's. They fetch batches for later, and hold no step up."""
    loop_lines = pc.unique(events.line_keys.filter(is_of_loop))
    is_call = pc.and_not(events.named(Name.EAGER_CALL), pc.is_in(events.line_keys, loop_lines))
    return events.nearest(pc.and_(is_call, len(loop_lines) > 0)).is_valid()


@lru_cache(maxsize=2**14)
def _readable(name: str) -> str:
    if match := re.fullmatch(r"\$(.+:\d+) (\S+)", name):
        return f"{match[2]} ({match[1]})"
    if match := re.fullmatch(r"\$(\S+) (\S+)", name):
        return match[2] if match[1] in ("<unknown>", "builtins") else f"{match[1]}.{match[2]}"
    if match := re.fullmatch(r"PjitFunction\((.*)\)", name):
        return match[1]
    return name.removeprefix("EagerLocalExecute: ")


def _compiles(events: Events, is_dispatch: pa.Array) -> pa.Array:
    """Tell the outermost call of each function that traced or compiled. Tracing may have no event of its own."""
    is_sign = any_of(events.named(Name.COMPILING), matches(events.function_calls, "^traced"))
    if not has_any(is_sign):
        return is_sign
    outermost = follow(pc.coalesce(events.nearest(pc.or_(is_sign, is_dispatch)), events.rows))[0]
    return events.among(outermost.filter(is_sign))


def _dispatches_main_program(events: Events, links: Links, is_dispatch: pa.Array) -> pa.Array:
    """The main program is the one with the most op time."""
    functions = map_text(used_text(only(is_dispatch, events.names)), lambda name: function_key(_readable(name)))
    if len(functions.dictionary) <= 1:
        return is_dispatch
    totals: Counter[str] = Counter()
    for wanted, names in (
        (events.is_op, events.modules),
        (events.is_op, events.names.take(links.functions)),
        (events.is_module, events.names),
    ):
        table = pa.table({"name": names.indices, "length": events.summed_ps}).filter(wanted).drop_null()
        for row in table.group_by("name", use_threads=False).aggregate([("length", "sum")]).to_pylist():
            totals[function_key(re.sub(r"\(\d+\)$", "", names.dictionary[row["name"]].as_py()))] += row["length_sum"]
    main = max(functions.dictionary.to_pylist(), key=lambda function: (totals[function], function))
    return all_of(pc.equal(functions.indices, functions.dictionary.index(main)))


def _calls_of_the_loop(events: Events, is_timed: pa.Array, is_marker: pa.Array, is_main: pa.Array) -> pa.Array:
    """The loop is whatever holds a step marker or a call of the main program. Tell what it calls directly."""
    anchors: dict[int, list[int]] = defaultdict(list)
    is_anchor = all_of(pc.or_(is_marker, is_main), events.has_place)
    for line, start in sorted(rows_where(is_anchor, events.line_keys, events.times[0])):
        anchors[line].append(start)
    runs, first, parts = pc.run_end_encode(events.line_keys), 0, [pa.array([], pa.bool_())]
    for line, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
        parts.append(_between(anchors.get(line), *(times[first:end] for times in events.times)))
        first = end
    is_call = all_of(is_timed, pc.or_(pa.concat_arrays(parts), is_main), pc.invert(is_marker))
    return pc.and_(is_call, events.nearest(is_call).is_null())


def _between(moments: list[int] | None, starts: pa.Array, ends: pa.Array) -> pa.Array:
    """Tell the events that hold none of the moments. A line without any is not the loop's."""
    if not moments:
        return pa.repeat(False, len(starts))
    gaps = [Span(*edges, number) for number, edges in enumerate(pairwise([1 - 2**63, *moments, 2**63 - 1]))]
    return all_of(pc.equal(by_time(pc.subtract(starts, 1), gaps), by_time(pc.subtract(ends, 1), gaps)))
