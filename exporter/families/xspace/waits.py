"""XLA on the CPU hands work to other threads: find when that work ends, and who only waits for it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.events import Events
from exporter.families.xspace.faulty_times import DAY_NS
from exporter.families.xspace.links import Links
from exporter.families.xspace.lookup import all_of, has_any, only, rows_where
from exporter.families.xspace.vocabulary import Name
from exporter.tables.arrays import nulls


def awaited_ns(events: Events, links: Links) -> pa.Array:
    """Return how long each op went on after its own event, until the `end:` event that consumes it."""
    starts, ends = events.times
    ops = only(events.named(Name.END_OF_OP), links.producers)
    is_late = all_of(events.is_cpu_xla_op.take(ops), pc.greater(starts, ends.take(ops)))
    if not has_any(is_late):
        return nulls(len(events), pa.int64())
    tasks = _starts_by_line(events, events.named(Name.POOL_TASK))
    other_ops = _starts_by_line(events, events.is_cpu_xla_op)
    waits = []
    for line, op_end, finish in rows_where(is_late, events.line_keys, ends.take(ops), starts):
        # The pool's task that finishes an op runs the ops that waited for it, and only then records the end.
        if task := bisect_right(tasks[line], finish):
            following = other_ops[line]
            first = bisect_left(following, max(tasks[line][task - 1], op_end))
            finish = min([finish, *following[first : first + 1]])
        waits.append(finish - op_end if 0 < finish - op_end < DAY_NS else None)
    return events.by_row(ops.filter(is_late), pa.array(waits, pa.int64()))


def _starts_by_line(events: Events, wanted: pa.Array) -> dict[int, list[int]]:
    starts: dict[int, list[int]] = defaultdict(list)
    for line, start in sorted(rows_where(all_of(wanted, events.has_place), events.line_keys, events.times[0])):
        starts[line].append(start)
    return starts


def waits_for_xla(events: Events) -> pa.Array:
    """A function that TensorFlow compiled is one op, which blocks while its XLA ops run on other threads."""
    return all_of(events.on_host, events.named(Name.WAIT_FOR_XLA), pa.scalar(has_any(events.is_cpu_xla_op)))
