"""Find times that cannot be true."""

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.events import Events, within
from exporter.families.xspace.lookup import all_of, has_any
from exporter.tables.arrays import spread

OTHER_CLOCK, LATE_END, BAD_LENGTH = FAULTS = "other_clock", "late_end", "bad_length"

DAY_NS = 86_400 * 10**9
LONGEST_OVERLAP_NS = 1_000_000  # neighbours on a stream overlap by microseconds at most


def find_faults(events: Events) -> pa.Array:
    """Return what is wrong with each event's time, or NULL."""
    starts, ends = events.exact_times
    hours = in_hours(starts)
    typical = _median_hour(events, hours)
    is_near = within(hours, typical - 24, typical + 24)
    is_timed = events.column("offset_ps").is_valid()
    is_faulty = pc.make_struct(
        pc.and_not(is_timed, is_near), _ends_late(events, is_near), pc.and_(is_timed, ends.is_null())
    )
    return spread(FAULTS, pc.case_when(is_faulty, *(pa.scalar(n, pa.int8()) for n in range(len(FAULTS)))))


def in_hours(times: pa.Array) -> pa.Array:
    return pc.divide(times, DAY_NS // 24)


def _median_hour(events: Events, hours: pa.Array) -> int:
    """Of the host's events, if it has any."""
    least, greatest = pc.min_max(hours).as_py().values()
    if least == greatest:
        return int(least or 0)
    on_host = all_of(events.on_host, hours.is_valid())
    table = pa.table({"hour": hours, "count": events.counts}).filter(on_host if has_any(on_host) else hours.is_valid())
    totals = table.group_by("hour", use_threads=False).aggregate([("count", "sum")]).sort_by("hour")
    so_far = pc.cumulative_sum(totals["count_sum"])
    return int(totals["hour"][pc.index(pc.greater_equal(so_far, (so_far[-1].as_py() + 1) // 2), True).as_py()].as_py())


def _ends_late(events: Events, is_near: pa.Array) -> pa.Array:
    """A stream runs its kernels in order, except for the branches of one CUDA graph, which share a launch."""
    is_kernel = all_of(events.is_kernel, is_near)
    if not has_any(is_kernel):
        return is_kernel
    starts, ends = events.exact_times
    columns = {"line": events.line_keys, "start": starts, "end": ends, "launch": events.number("correlation_id")}
    kernels = pa.table({**columns, "row": events.rows}).filter(is_kernel)
    kernels = kernels.sort_by([("line", "ascending"), ("start", "ascending"), ("end", "ascending")])
    this, following = kernels[:-1], kernels[1:]
    is_late = all_of(
        pc.equal(this["line"], following["line"]),
        pc.greater(pc.subtract(this["end"], following["end"]), LONGEST_OVERLAP_NS),
        pc.not_equal(this["launch"], following["launch"]).fill_null(True),
    )
    return events.among(this["row"].filter(is_late).combine_chunks())
