"""Follow each event back to the one that dispatched it, and so on to a step's marker.

- A host event leads to the op, marker or linked event that encloses it on its thread.
- A consumer (`_ct`, `_c`) leads to its producer (`_pt`, `_p`). A thread pool's links are ignored.
- A kernel leads to the host call with the same `correlation_id`.
- A TPU op leads to its enclosing module, and from there to the host's `DoEnqueueProgram`, by link or by `run_id`.
- An XLA op on the CPU leads to the call with the same `run_id`. With one device, the n-th execution of a function leads
  to its n-th call.
- An event with a `group_id` leads to the marker of that group; steps.py applies this rule.
"""

import re
from dataclasses import dataclass

from exporter.base.loops import Ints, IntsOut, Longs, compiled
from exporter.families.xspace.events import Events
from exporter.families.xspace.executions import Executions
from exporter.families.xspace.lookup import fill, first_with_key, inherit, near_bound, put
from exporter.families.xspace.vocabulary import Name
from exporter.tables.columns import MOST, having, in_order, lacking, lower_bound

_THREAD_POOL = 15  # a type of link. It says which work woke a thread, not whose work the thread then did
_RUN_ID_BITS = 2**27 - 1  # what a TPU keeps of the host's run_id


@dataclass(frozen=True)
class Links:
    causes: Ints  # the direct cause: the event's producer, launch or enclosing event
    origins: Ints  # the root cause: a step marker, or an event that has no cause
    orphans: Ints  # set for an origin that was dispatched by a call that the profile lacks
    for_input: Ints  # set if tf.data ran it
    functions: Ints  # the outermost tf.function call on the way back


def trace_back(events: Events, executions: Executions) -> Links:
    kinds, itself, causes = events.kinds, events.itself, _producers(events)
    modules, kernels = events.rows(kinds.is_module), events.rows(kinds.on_device & kinds.has("correlation_id"))
    _enqueue_by_run_id(events, lacking(modules, causes), causes)
    orphans = executions.lacking_call, _unmatched(kernels, events.launches), _unmatched(modules, causes)
    fill(causes, kernels, events.launches, itself)
    fill(causes, events.rows(kinds.is_cpu_xla_op), executions.calls, executions.ids)

    on_host, markers = events.rows(kinds.on_host), events.rows(kinds.is_host_marker)
    calls, of_tf_data = events.rows(kinds.has("tf_function_call")), _runs_tf_data(events)
    enclosing = events.nearest(
        markers, having(on_host, causes), events.rows(kinds.is_op & kinds.on_host), calls, *of_tf_data
    )
    fill(causes, events.all, executions.modules, itself)
    fill(causes, on_host, enclosing, itself)
    for rows in (markers, *orphans):
        put(causes, rows, 0)

    def inherited(*chosen: Ints) -> Ints:
        return inherit(events.flagged(*chosen, room=events.all), causes) if any(map(len, chosen)) else events.column()

    return Links(
        causes,
        origins=inherited(lacking(events.all, causes)),
        orphans=events.flagged(*orphans),
        for_input=inherited(*of_tf_data, lacking(events.rows(kinds.on_line("", "^tf_data_")), causes)),
        functions=inherited(lacking(calls, events.nearest(calls))),
    )


def _unmatched(rows: Ints, found: Ints) -> Ints:
    """Return the rows without a match, or none if no row has one: the profile then lacks links, so time is used."""
    unmatched = lacking(rows, found)
    return unmatched if len(unmatched) < len(rows) else unmatched[:0]


def _producers(events: Events) -> IntsOut:
    kinds, found = events.kinds, events.column(events.all)
    produce, consume = kinds.has("_pt") & kinds.has("_p"), kinds.has("_ct") & kinds.has("_c")
    for link_type in {kind.stats["_ct"] for kind in kinds.among(consume)} - {_THREAD_POOL}:
        producers = events.rows(kinds.where(produce, lambda kind: kind.stats["_pt"] == link_type))  # noqa: B023
        consumers = events.rows(kinds.where(consume, lambda kind: kind.stats["_ct"] == link_type))  # noqa: B023
        producers = in_order(producers, events.numbers("_p"), events.starts)
        _match_links(consumers, events.numbers("_c"), producers, events.numbers("_p"), events.starts, found)
    return found


@compiled
def _match_links(consumers: Ints, wanted: Longs, producers: Ints, ids: Longs, starts: Longs, found: IntsOut) -> None:
    """Link each consumer to the latest earlier producer with the same id, since ids may be reused.

    If there is no earlier producer, the next is taken, since a device's clock may run a little behind the host's.
    """
    low = 0
    for at in range(len(consumers)):
        row, link = consumers[at], wanted[consumers[at]]
        low = near_bound(producers, ids, link, low)
        high = near_bound(producers, ids, link + 1, low) if link < MOST else len(producers)
        place = lower_bound(producers, starts, starts[row], low, high)
        if place > low:
            found[row] = producers[place - 1]
        elif place < high and producers[place] != row:
            found[row] = producers[place]


def _enqueue_by_run_id(events: Events, modules: Ints, causes: IntsOut) -> None:
    """Find the call that enqueued each of these TPU modules, which name no producer."""
    kinds, run_ids = events.kinds, events.numbers("run_id")

    def key(row: int, ordinal: int | None) -> tuple[int | None, ...]:
        stats = events.kind(row).stats
        return ordinal, run_ids[row] & _RUN_ID_BITS, stats.get("queue_id", 0), stats.get("core_type", 0)

    rows = events.rows(kinds.on_host & kinds.named(Name.TPU_ENQUEUE) & kinds.has("run_id")) if len(modules) else modules
    calls = {key(row, events.kind(row).stats.get("device_ordinal")): row for row in rows}
    for row in modules if calls else ():
        kind = events.kind(row)
        if "run_id" in kind.stats and (ordinal := re.match(r"/device:TPU:(\d{1,9})", kind.line.plane)):
            causes[row] = calls.get(key(row, int(ordinal[1])), 0)


def _runs_tf_data(events: Events) -> tuple[Ints, Ints]:
    """Return tf.data's events, and the executors of its functions, matched by id since they may name no producer."""
    kinds = events.kinds
    calls = events.rows(kinds.named(Name.TF_DATA_FUNCTION) & kinds.has("id"))
    executors = events.rows(kinds.named(Name.EXECUTOR) & kinds.has("id") if len(calls) else 0)
    return events.rows(kinds.named(Name.TF_DATA)), having(
        executors, first_with_key(executors, calls, events.numbers("id"))
    )
