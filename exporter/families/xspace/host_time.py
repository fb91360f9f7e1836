"""What the host did while a device may have been waiting for it.

The training loop is every call that encloses a step marker or a call of the program with the most op time. Spans are
named after what the loop calls directly: `log_metrics`, and not the `sleep` inside it. A generator that makes batches
is such a call too, since it looks like any function. The loop's own statements have no name, so a cause's `detail` is
NULL if they take most of the host's time.
"""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from exporter.base.loops import Ints, IntsOut, Longs, compiled
from exporter.families.xspace.events import Events
from exporter.families.xspace.executions import function_key
from exporter.families.xspace.input_stages import Stage
from exporter.families.xspace.kinds import Mask
from exporter.families.xspace.links import Links
from exporter.families.xspace.lookup import inherit, near_bound, put
from exporter.families.xspace.outline import Line
from exporter.families.xspace.vocabulary import Name
from exporter.tables.columns import (
    MOST,
    UNKNOWN,
    Numbering,
    distinct,
    extents,
    having,
    in_order,
    joined,
    lacking,
    numbered,
    take,
)

_CAUSES = ("", "host", "unknown", "input", "compile")  # a later cause overrides an earlier one


class HostSpans(NamedTuple):
    rows: Ints
    labels: list[tuple[Line, str, str | None]]  # thread, cause and name
    of_labels: Ints  # per row: its index in `labels`, from 1


def host_spans(
    events: Events, links: Links, waits: Ints, stages: Mapping[int, Counter[Stage]], unrecorded: Mask, faults: Ints
) -> HostSpans:
    kinds = events.kinds
    is_timed = kinds.on_host & kinds.lasts
    timed, markers = events.rows(is_timed), events.rows(kinds.is_host_marker)
    functions = lacking(events.rows(is_timed & kinds.has("tf_function_call")), links.for_input)
    dispatches = having(timed, events.flagged(functions, events.rows(is_timed & kinds.named(Name.JAX_CALL))))
    compiles = having(timed, _compiles(events, dispatches))
    calls = lacking(
        _calls_of_the_loop(events, timed, _of_main_program(events, links, dispatches)), events.flagged(compiles)
    )

    # A JAX loop reads its batches from a Python iterator.
    fetches = events.rows(is_timed & kinds.named(Name.NEXT_ELEMENT))
    if len(fetches):
        fetches = lacking(fetches, events.nearest(compiles))
        in_loop = events.flagged(calls, having(fetches, events.nearest(calls)))
        fetches = lacking(having(fetches, in_loop), events.nearest(fetches))
        fetches = lacking(
            fetches, events.flagged(take(events.nearest(fetches), waits), room=fetches)
        )  # skip fetches that enclose a wait, since the wait names the stage
    waits = lacking(waits, _reads_ahead(events, markers, dispatches)) if len(waits) else waits

    causes, stage_names = events.column(events.rows(kinds.on_host)), dict[str | None, int]()
    for cause, rows in enumerate((calls, events.rows(unrecorded), joined(waits, fetches), compiles), 1):
        put(causes, rows, cause)
    for row in waits:  # a wait is named after its limiting stage
        limiting = str(parts.most_common(1)[0][0]) if (parts := stages.get(row)) else None
        causes[row] += len(_CAUSES) * stage_names.setdefault(limiting, len(stage_names) + 1)
    rows, numbering, names = lacking(having(timed, causes), faults), Numbering(), [None, *stage_names]
    of_labels = take(causes, rows)
    numbered(numbering, take(events.of_kinds, rows), of_labels, of_labels)
    labels = []
    for number, code in numbering:
        kind, (stage, cause) = kinds.all[number], divmod(code, len(_CAUSES))
        labels.append((kind.line, _CAUSES[cause], names[stage] if stage else kind.name and _readable(kind.name)))
    return HostSpans(rows, labels, of_labels)


def unrecorded_ops(events: Events) -> Mask:
    """Return the kinds of TensorFlow's eager calls if they take a fifth of a CPU profile and mostly lack op events."""
    kinds = events.kinds
    is_eager = kinds.named(Name.EAGER_OP) & kinds.has_place & ~kinds.named(Name.ABOUT_DATA)
    if not is_eager or kinds.on_device:
        return 0
    is_op = kinds.is_op & ~kinds.named(Name.ITERATOR)
    eager_ns, op_ns = (sum(events.time_by_kind(events.rows(mask), events.itself)) for mask in (is_eager, is_op))
    (first,), (last,) = extents(events.all, events.column(), 1, events.starts, events.lengths)
    return is_eager if eager_ns > max((last - first) / 5, 2 * op_ns) else 0


def _reads_ahead(events: Events, *of_loop: Ints) -> Ints:
    """Mark the events inside eager calls on threads other than the loop's. These prefetch, and delay no step."""
    lines = {line for rows in of_loop for line, *_ in events.by_line(rows)}
    is_call = events.kinds.where(events.kinds.named(Name.EAGER_CALL), lambda kind: lines and kind.line not in lines)
    return events.nearest(events.rows(is_call))


@lru_cache(maxsize=2**14)
def _readable(name: str) -> str:
    if match := re.fullmatch(r"\$(.+:\d+) (\S+)", name):
        return f"{match[2]} ({match[1]})"
    if match := re.fullmatch(r"\$(\S+) (\S+)", name):
        return match[2] if match[1] in ("<unknown>", "builtins") else f"{match[1]}.{match[2]}"
    if match := re.fullmatch(r"PjitFunction\((.*)\)", name):
        return match[1]
    return name.removeprefix("EagerLocalExecute: ")


def _compiles(events: Events, dispatches: Ints) -> Ints:
    """Mark the outermost call of each function that traced or compiled. Tracing may have no event of its own."""
    kinds = events.kinds
    is_traced = kinds.where(
        kinds.has("tf_function_call"), lambda kind: kind.stats["tf_function_call"].startswith("traced")
    )
    if not len(signs := events.rows(kinds.named(Name.COMPILING) | is_traced)):
        return events.column()
    enclosing = events.nearest(signs, dispatches)
    outermost = events.flagged(lacking(signs, enclosing), lacking(dispatches, enclosing), room=events.all)
    return events.flagged(take(inherit(outermost, enclosing), signs), room=events.all)


def _of_main_program(events: Events, links: Links, dispatches: Ints) -> Ints:
    """Return the calls of the program with the most op time."""
    kinds = events.kinds
    names = {number: kinds.all[number].name for number in distinct(events.of_kinds, dispatches)}
    functions = {number: function_key(_readable(name)) for number, name in names.items() if name is not None}
    if len(set(functions.values())) <= 1:
        return dispatches
    ops, totals = events.rows(kinds.is_op), Counter[str]()
    for rows, via, is_by_module in (
        (ops, events.itself, True),
        (ops, links.functions, False),
        (events.rows(kinds.is_module), events.itself, False),
    ):
        for kind, ns in zip(kinds.all, events.time_by_kind(rows, via), strict=True):
            if ns and (name := kind.stats.get("hlo_module") if is_by_module else kind.name) is not None:
                totals[function_key(re.sub(r"\(\d+\)$", "", name))] += ns
    main = max(functions.values(), key=lambda function: (totals[function], function))
    is_main = kinds.mask_of(number for number, function in functions.items() if function == main)
    return having(events.rows(is_main), events.flagged(dispatches))


def _calls_of_the_loop(events: Events, timed: Ints, main: Ints) -> Ints:
    """Return the training loop's direct calls. The loop is whatever encloses a step marker or a `main` call."""
    kinds, is_call = events.kinds, events.flagged(main, room=events.rows(events.kinds.on_host))
    anchors = having(
        events.rows(kinds.on_host), events.flagged(main, events.rows(kinds.is_host_marker & kinds.has_place))
    )
    for _, rows, some in events.by_line(anchors):
        moments = in_order(some, events.starts)
        _mark_between(events.order[rows.start : rows.stop], moments, events.starts, events.lengths, is_call)
    put(is_call, events.rows(kinds.is_host_marker), 0)
    calls = having(timed, is_call)
    return lacking(calls, events.nearest(calls))


@compiled
def _mark_between(rows: Ints, moments: Ints, starts: Longs, lengths: Longs, marks: IntsOut) -> None:
    """Mark the `rows` during which no event of `moments` starts."""
    place = 0
    for at in range(len(rows)):
        row = rows[at]
        if starts[row] != UNKNOWN and lengths[row] != UNKNOWN:
            place = near_bound(moments, starts, starts[row], place)
            if (starts[moments[place]] if place < len(moments) else MOST) >= starts[row] + lengths[row]:
                marks[row] = row
