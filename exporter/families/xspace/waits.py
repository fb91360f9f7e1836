"""XLA on the CPU hands work to other threads: find when that work ends."""

from exporter.base import scratch
from exporter.base.loops import Bytes, Ints, Longs, LongsOut, compiled
from exporter.families.xspace.events import Events
from exporter.families.xspace.faulty_times import DAY_NS
from exporter.families.xspace.links import Links
from exporter.families.xspace.lookup import near_bound
from exporter.families.xspace.vocabulary import Name
from exporter.tables.columns import UNKNOWN, in_order


def awaited_ns(events: Events, links: Links) -> Longs:
    """Return how long each op ran after its own event ended, until its linked `end:` event."""
    kinds = events.kinds
    ends = kinds.named(Name.END_OF_OP) if kinds.is_cpu_xla_op else 0
    awaited = scratch.longs(events.size, is_sparse=not ends)
    if ends:
        is_op = kinds.is_cpu_xla_op & kinds.has_place
        tasks, ops = (
            {line: rows for line, _, rows in events.by_line(events.rows(mask))}
            for mask in (kinds.named(Name.POOL_TASK) & kinds.has_place, is_op)
        )
        flags, times = kinds.flags(is_op), (events.starts, events.lengths)
        for line, _, rows in events.by_line(events.rows(ends)):
            beside = (in_order(some.get(line, rows[:0]), events.starts) for some in (tasks, ops))
            _find_waits(rows, next(beside), next(beside), links.causes, events.of_kinds, flags, *times, awaited)
    return awaited


@compiled
def _find_waits(
    rows: Ints,
    tasks: Ints,
    ops: Ints,
    causes: Ints,
    kinds: Ints,
    is_op: Bytes,
    starts: Longs,
    lengths: Longs,
    awaited: LongsOut,
) -> None:
    """Set `awaited` for each op, excluding later ops that ran before its `end:` event.

    The thread pool task that finishes an op first runs the ops that depend on it, and only then records the end.
    """
    task = following = 0
    for at in range(len(rows)):
        op, finish = causes[rows[at]], starts[rows[at]]
        if is_op[kinds[op]] and finish != UNKNOWN and finish > starts[op] + lengths[op] and not awaited[op]:
            op_end, task = starts[op] + lengths[op], near_bound(tasks, starts, finish + 1, task)
            if task:
                following = near_bound(ops, starts, max(starts[tasks[task - 1]], op_end), following)
                if following < len(ops):
                    finish = min(finish, starts[ops[following]])
            if finish - op_end < DAY_NS:
                awaited[op] = finish - op_end
