"""Ways to relate all the events of a profile at once. A row is an event's number."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.nesting import rank
from exporter.tables.arrays import nulls, places_in

_MOST_DOUBLINGS = 32  # enough for any chain of rows; only a cycle goes on longer


class Span(NamedTuple):
    start: int
    end: int
    value: int


def all_of(*conditions: pa.Array) -> pa.Array:
    """NULL counts as false, here and below."""
    return reduce(pc.and_, conditions).fill_null(False)


def any_of(*conditions: pa.Array) -> pa.Array:
    return reduce(pc.or_kleene, conditions).fill_null(False)


def only(condition: pa.Array, values: pa.Array) -> pa.Array:
    """Return the values, with NULL where the condition fails. Plain ones are masked, not copied."""
    kept = all_of(condition, values.is_valid())
    if (count := kept.true_count) == len(values):
        return values
    if not count:
        return nulls(len(values), values.type)
    if isinstance(values, pa.DictionaryArray):
        return pa.DictionaryArray.from_arrays(only(kept, values.indices), values.dictionary, safe=False)
    if values.offset or kept.offset or not pa.types.is_primitive(values.type):
        return pc.if_else(kept, values, None)
    buffers = [kept.buffers()[1], values.buffers()[1]]
    return pa.Array.from_buffers(values.type, len(values), buffers, null_count=len(values) - count)


def has_any(condition: pa.Array) -> bool:
    return bool(pc.any(condition).as_py())


def rows_where(condition: pa.Array, *columns: pa.Array) -> list[tuple[Any, ...]]:
    """Return some columns of a few events as Python values."""
    return list(zip(*(column.filter(condition).to_pylist() for column in columns), strict=True))


def look_up(wanted: pa.Array, keys: pa.Array, values: pa.Array) -> pa.Array:
    """Return the first value that goes with each wanted key."""
    if wanted.null_count == len(wanted) or keys.null_count == len(keys):
        return nulls(len(wanted), values.type)
    known = pc.and_(keys.is_valid(), values.is_valid())
    return values.filter(known).take(places_in(wanted, keys.filter(known)))


def mapped(wanted: pa.Array, mapping: dict[int, int]) -> pa.Array:
    if not mapping:
        return nulls(len(wanted), pa.int32())
    return look_up(wanted, pa.array(mapping, wanted.type), pa.array(mapping.values(), pa.int32()))


def follow(pointers: pa.Array, flags: pa.Array | None = None) -> tuple[pa.Array, pa.Array]:
    """Follow each row's pointer to a row that points at itself. Also say whether any row on the way is flagged."""
    for _ in range(_MOST_DOUBLINGS):
        if flags is not None and has_any(flags):
            flags = pc.or_(flags, flags.take(pointers))
        further = pointers.take(pointers)
        if further.equals(pointers):
            break
        pointers = further
    return pointers, flags


def by_time(times: pa.Array, spans: Iterable[Span]) -> pa.Array:
    """Return the value of the span that holds each time; where spans overlap, of the one begun last."""
    spans = sorted(spans, key=lambda span: (span.start, -span.end))
    if not spans:
        return nulls(len(times), pa.int32())
    starts = [span.start for span in spans]
    edges = [-(2**63), *sorted({edge for span in spans for edge in (span.start, span.end)})]
    owners: list[int | None] = []
    open_spans: list[Span] = []
    begun = 0
    for edge in edges:
        open_spans += spans[begun : (begun := bisect_right(starts, edge))]
        while open_spans and open_spans[-1].end <= edge:
            open_spans.pop()
        owners.append(open_spans[-1].value if open_spans else None)
    found = only(times.is_valid(), edges_before(times, pa.array(edges[1:], pa.int64())))
    return pa.array(owners, pa.int32()).take(found)


def edges_before(times: pa.Array, edges: pa.Array) -> pa.Array:
    """Count the edges, which are in order, at or before each time."""
    return rank(pa.repeat(0, len(times)), times.fill_null(0), pa.repeat(0, len(edges)), edges)
