"""The rows of kineto_allocations: each free paired with its allocation, and each allocation with its op."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, LongsOut, compiled
from exporter.families.kineto.context import Contexts
from exporter.families.kineto.events import Events
from exporter.families.kineto.header import Header
from exporter.families.kineto.kinds import MEMORY
from exporter.tables.arrays import spread
from exporter.tables.columns import UNKNOWN, Numbering, distinct, joined, number_of, sort, take, take_longs, to_arrow
from exporter.timings.tables import slices


def gpus_with_memory(events: Events) -> dict[int, int]:
    """Map the detail number of each GPU memory event to its GPU's number. Details that are absent are the CPU's."""
    found = {detail: events.details[detail] for detail in distinct(events.of_details, events.rows(MEMORY))}
    return {detail: max(0, number or 0) for detail, (kind, number) in found.items() if kind}


def allocations(
    events: Events, contexts: Contexts, steps: Ints, header: Header
) -> Iterator[tuple[Ints, dict[str, pa.Array]]]:
    """Yield batches of memory events, each with the columns specific to kineto_allocations."""
    rows = sort(joined(events.rows(MEMORY)), events.starts)
    places, makers = Numbering(len(rows)), scratch.ints(events.size)
    state = places.slots, places.pairs, scratch.ints(len(rows) + 1), scratch.ints(events.size)
    rows = rows[: _pair_frees(rows, events.of_details, events.links, events.changes, *state, makers)]
    gpus, details = gpus_with_memory(events), range(len(events.details))
    devices = [f"{events.host}/GPU:{gpus[detail]}" if detail in gpus else f"{events.host}/CPU:0" for detail in details]
    sizes = {detail: gpu.memory_bytes for detail, number in gpus.items() if (gpu := header.gpu(number))}
    capacities = pa.array(map(sizes.get, details), pa.int64())
    names = [context.op.name and context.path_to(context.op.name) for context in contexts.all]
    for some in (rows[part] for part in slices(len(rows))):
        made_by, of_details = take(makers, some), to_arrow(take(events.of_details, some))
        is_same_step = pc.equal(to_arrow(take(steps, made_by)), to_arrow(take(steps, some)))
        yield (
            some,
            {
                "device": spread(devices, of_details),
                "time_ns": to_arrow(take_longs(events.starts, some)),
                "change_bytes": to_arrow(take_longs(events.changes, some)),
                "is_of_step": pc.and_(is_same_step, pc.not_equal(to_arrow(made_by), 0)),
                "op_name": spread(names, to_arrow(take(contexts.of_events, made_by))),
                "in_use_bytes": to_arrow(take_longs(events.levels, some), UNKNOWN),
                "capacity_bytes": capacities.take(of_details),
            },
        )


@compiled
def _pair_frees(
    rows: IntsOut,
    devices: Ints,
    addresses: Longs,
    changes: Longs,
    slots: IntsOut,
    pairs: LongsOut,
    latest: IntsOut,
    earlier: IntsOut,
    makers: IntsOut,
) -> int:
    """Pair frees with allocations in `makers`, keep only the `rows` that have a size, and return their count.

    Traces from 2021 have no addresses, so their events are paired by size.
    """
    kept = 0
    for at in range(len(rows)):
        row = rows[at]
        if changes[row] == UNKNOWN:
            continue
        place = number_of(
            abs(changes[row]) if addresses[row] == UNKNOWN else addresses[row], devices[row], slots, pairs
        )
        if changes[row] >= 0:
            makers[row], earlier[row], latest[place] = row, latest[place] if addresses[row] == UNKNOWN else 0, row
        else:
            makers[row], latest[place] = latest[place], earlier[latest[place]]
        rows[kept] = row
        kept += 1
    return kept
