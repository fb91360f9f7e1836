"""Follow each event back to the one that dispatched it. The rules are in docs/profiles.md."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.events import Events, matches
from exporter.families.xspace.executions import Executions
from exporter.families.xspace.lookup import all_of, any_of, follow, has_any, look_up, only, rows_where
from exporter.families.xspace.vocabulary import Name, Stat
from exporter.tables.arrays import nulls

_THREAD_POOL = 15  # a type of link. It says which work woke a thread, not whose work the thread then did
_RUN_ID_BITS = 2**27 - 1  # what a TPU keeps of the host's run_id


@dataclass(frozen=True)
class Links:
    producers: pa.Array  # the event that names this one as its consumer
    causes: pa.Array  # one step back: its producer, its launch or the event that it runs in
    origins: pa.Array  # all the way back: a step marker, or an event that nothing explains
    is_orphan: pa.Array  # it was dispatched by a call that the profile lacks
    for_input: pa.Array  # tf.data ran it
    functions: pa.Array  # the outermost tf.function call on the way back


def trace_back(events: Events, executions: Executions) -> Links:
    is_marker = events.is_host_marker
    producers, launches = _producers(events), events.launches
    enqueued = pc.coalesce(only(events.is_module, producers), _enqueued_by_run_id(events))
    linked = pc.coalesce(producers, enqueued, launches, executions.calls)
    is_orphan = any_of(
        executions.lacks_call,
        _unmatched(pc.and_(events.on_device, events.number("correlation_id").is_valid()), launches),
        _unmatched(events.is_module, enqueued),
    )
    is_function, is_tf_data = events.function_calls.is_valid(), _runs_tf_data(events)
    holds_others = any_of(is_marker, linked.is_valid(), events.is_op, is_function, is_tf_data)
    holders = pc.coalesce(executions.modules, only(events.on_host, events.nearest(holds_others)))
    causes = pc.if_else(pc.or_(is_marker, is_orphan), events.rows, pc.coalesce(linked, holders, events.rows))

    on_own_thread = pc.and_(pc.equal(causes, events.rows), matches(events.lines, "^tf_data_"))
    origins, for_input = follow(causes, pc.or_(is_tf_data, on_own_thread))
    functions = nulls(len(events), pa.int32())
    if has_any(is_function):
        is_outermost = pc.and_(is_function, events.nearest(is_function).is_null())
        functions = follow(pc.if_else(is_outermost, events.rows, causes))[0]
        functions = only(is_outermost.take(functions), functions)
    return Links(producers, causes, origins, is_orphan.take(origins), for_input, functions)


def _unmatched(should_match: pa.Array, found: pa.Array) -> pa.Array:
    """Where nothing at all matches, the profile has no such links, and time must serve."""
    return pc.and_(should_match, found.is_null()) if found.null_count < len(found) else pa.repeat(False, len(found))


def _producers(events: Events) -> pa.Array:
    """Ids may be used again, so take the latest producer that began before the consumer."""

    def side(kind: Stat, number: Stat, is_producer: bool) -> pa.Table:
        rows, kinds = events.with_number(kind)
        is_link = pc.not_equal(kinds, _THREAD_POOL)
        rows, kinds = rows.filter(is_link), kinds.filter(is_link)
        ids = look_up(rows, *events.with_number(number))
        table = pa.table({"type": kinds, "id": ids, "start": events.times[0].take(rows), "row": rows})
        return table.append_column("is_producer", pa.repeat(is_producer, len(rows))).filter(ids.is_valid())

    consumers, producers = side("_ct", "_c", False), side("_pt", "_p", True)
    if not consumers.num_rows or not producers.num_rows:
        return nulls(len(events), pa.int32())
    order = [(name, "ascending") for name in ("type", "id", "start", "is_producer")]
    both = pa.concat_tables([consumers, producers]).sort_by(order)
    kinds, ids, _, rows, is_producer = (column.combine_chunks() for column in both.columns)

    def neighbour(fill: Callable[[pa.Array], pa.Array]) -> pa.Array:
        its_kind, its_id, its_row = (fill(only(is_producer, column)) for column in (kinds, ids, rows))
        return only(all_of(pc.equal(its_kind, kinds), pc.equal(its_id, ids), pc.not_equal(its_row, rows)), its_row)

    # A device's clock may run a little behind the host's.
    found = pc.coalesce(neighbour(pc.fill_null_forward), neighbour(pc.fill_null_backward))
    return events.by_row(only(pc.invert(is_producer), rows), found)


def _enqueued_by_run_id(events: Events) -> pa.Array:
    """Find the call that enqueued each TPU module, for profiles whose modules name no producer."""
    if not has_any(events.is_module):
        return nulls(len(events), pa.int32())
    keys = (
        pc.bit_wise_and(events.number("run_id"), _RUN_ID_BITS),
        events.number("queue_id").fill_null(0),
        events.number("core_type").fill_null(0),
    )
    is_call = all_of(events.on_host, events.named(Name.TPU_ENQUEUE), keys[0].is_valid())
    calls = {tuple(key): row for row, *key in rows_where(is_call, events.rows, events.number("device_ordinal"), *keys)}
    found = {}
    for row, plane, *key in rows_where(events.is_module, events.rows, events.column("plane"), *keys):
        ordinal = re.match(r"/device:TPU:(\d{1,9})", plane)
        if ordinal and (call := calls.get((int(ordinal[1]), *key))) is not None:
            found[row] = call
    return events.column_of(found)


def _runs_tf_data(events: Events) -> pa.Array:
    """A function that tf.data calls may name no producer, but its executor repeats its id."""
    is_own = events.named(Name.TF_DATA)
    is_call = events.named(Name.TF_DATA_FUNCTION)
    if not has_any(is_call):
        return is_own
    ids = events.number("id")
    is_its_executor = all_of(events.named(Name.EXECUTOR), pc.is_in(ids, ids.filter(is_call).drop_null()))
    return pc.or_(is_own, is_its_executor)
