"""How the events of each line nest, and where times fall: by nesting.c, or by its twins where that was not compiled."""

from bisect import bisect_right
from importlib.util import find_spec
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from exporter.tables.arrays import values_of

_IS_COMPILED = find_spec(f"{__package__}._nesting") is not None
_LATEST = 2**63 - 1


class Nesting(NamedTuple):
    parents: pa.Array  # of the events open at its start, the one begun last; itself if there is none
    depths: pa.Array
    own: pa.Array  # each instant of a line goes to the event begun last, so these never add up to more than the line


def nest(lines: pa.Array, starts: pa.Array, lengths: pa.Array) -> Nesting:
    """The events of a line are neighbours. One of negative length takes no part."""
    return (nest_in_c if _IS_COMPILED else nest_in_python)(lines, starts, lengths)


def nest_in_c(*columns: pa.Array) -> Nesting:
    from exporter.families.xspace import _nesting

    count, kinds = len(columns[0]), (pa.int32(), pa.int32(), pa.int64())
    outputs = [pa.allocate_buffer(count * kind.byte_width) for kind in kinds]
    _nesting.nest(*map(values_of, columns), *outputs)
    return Nesting(*(pa.Array.from_buffers(kind, count, [None, out]) for kind, out in zip(kinds, outputs, strict=True)))


def nest_in_python(*columns: pa.Array) -> Nesting:
    lines, starts, lengths = (column.to_pylist() for column in columns)
    ends = [start + length for start, length in zip(starts, lengths, strict=True)]
    parents, depths, own = list(range(len(lines))), [0] * len(lines), [0] * len(lines)
    for _, rows in groupby(range(len(lines)), lines.__getitem__):
        spans = sorted((starts[row], -ends[row], row) for row in rows if starts[row] <= ends[row] <= _LATEST)
        stack: list[int] = []
        clock = 0
        for until, _, row in [*spans, (_LATEST, 0, -1)]:
            while stack:
                reached = max(clock, min(ends[stack[-1]], until))
                own[stack[-1]] += reached - clock
                clock = reached
                if ends[stack[-1]] > until:
                    break
                stack.pop()
            if stack:
                parents[row], depths[row] = stack[-1], depths[stack[-1]] + 1
            clock = until
            stack.append(row)
    return Nesting(pa.array(parents, pa.int32()), pa.array(depths, pa.int32()), pa.array(own, pa.int64()))


def nearest(parents: pa.Array, starts: pa.Array, ends: pa.Array, wanted: pa.Array) -> pa.Array:
    """Return each event's first wanted ancestor, unless that has ended: the Python tracer's calls straddle others."""
    return (nearest_in_c if _IS_COMPILED else nearest_in_python)(parents, starts, ends, wanted)


def nearest_in_c(*columns: pa.Array) -> pa.Array:
    from exporter.families.xspace import _nesting

    parents, starts, ends, wanted = columns
    _, bitmap = pa.concat_arrays([wanted.fill_null(False)]).buffers()  # a copy begins at its first bit
    outputs = [pa.allocate_buffer((len(parents) + 7) // 8), pa.allocate_buffer(4 * len(parents))]
    _nesting.nearest(values_of(parents), values_of(starts), values_of(ends), bitmap, *outputs)
    return pa.Array.from_buffers(pa.int32(), len(parents), outputs)


def nearest_in_python(*columns: pa.Array) -> pa.Array:
    parents, starts, ends, wanted = (column.to_pylist() for column in columns)
    holders: dict[int, int | None] = {}
    for row in range(len(parents)):
        passed = [row]
        while (at := passed[-1]) not in holders and parents[at] != at and not wanted[parents[at]]:
            passed.append(parents[at])
        holders |= dict.fromkeys(passed, holders.get(at, None if parents[at] == at else parents[at]))
    found = ((start, holders[row]) for row, start in enumerate(starts))
    return pa.array([None if at is None or ends[at] < start else at for start, at in found], pa.int32())


def rank(groups: pa.Array, times: pa.Array, edge_groups: pa.Array, edge_times: pa.Array) -> pa.Array:
    """Count the edges at or before each moment. Both go by group, then time, and the edges are in that order."""
    return (rank_in_c if _IS_COMPILED else rank_in_python)(groups, times, edge_groups, edge_times)


def rank_in_c(*columns: pa.Array) -> pa.Array:
    from exporter.families.xspace import _nesting

    counts = pa.allocate_buffer(4 * len(columns[0]))
    groups, times, edge_groups, edge_times = map(values_of, columns)
    _nesting.rank(groups, times, edge_groups, edge_times, counts)
    return pa.Array.from_buffers(pa.int32(), len(columns[0]), [None, counts])


def rank_in_python(*columns: pa.Array) -> pa.Array:
    groups, times, *of_edges = (column.to_pylist() for column in columns)
    edges = list(zip(*of_edges, strict=True))
    return pa.array([bisect_right(edges, moment) for moment in zip(groups, times, strict=True)], pa.int32())
