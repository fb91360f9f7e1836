"""The first pass: where singular events begin and end. Between two such edges, nothing changes for the others."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.large.piece import Piece
from exporter.families.xspace.lookup import all_of, any_of, look_up
from exporter.families.xspace.nesting import rank
from exporter.families.xspace.vocabulary import Name

HOST = -1  # stands for a plane: the host's spans count on all of them


class Edges:
    """Moments in groups, such as lines or planes."""

    def __init__(self, parts: list[pa.Table]) -> None:
        self.table = pa.concat_tables(parts).sort_by([("group", "ascending"), ("time", "ascending")])
        self._groups, self._times = (column.combine_chunks() for column in self.table.columns)

    def before(self, groups: pa.Array, times: pa.Array) -> pa.Array:
        """Return a number that differs between two moments of a group if an edge lies after one, up to the other."""
        return rank(groups, times, self._groups, self._times)

    def between(self, groups: pa.Array, first: pa.Array, last: pa.Array) -> pa.Table:
        """Return those from the first of these moments to the last, and one more on each side."""
        start, end = (pc.min_max(self.before(groups, times)).as_py() for times in (first, last))
        return self.table[max(0, (start["min"] or 0) - 1) : (end["max"] or 0) + 1]


def moments(wanted: pa.Array, groups: pa.Array, *times: pa.Array) -> pa.Table:
    groups = groups.filter(wanted).cast(pa.int64())
    return pa.concat_tables(pa.table({"group": groups, "time": some.filter(wanted)}) for some in times).drop_null()


def line_edges(piece: Piece, wanted: pa.Array) -> pa.Table:
    """An event without length lies inside whatever begins with it, so it gets one."""
    starts, ends = piece.extents
    return moments(wanted, piece.line_keys, starts, pc.max_element_wise(ends, pc.add(starts, 1)))


class Survey(NamedTuple):
    is_of_host: bool
    is_apart: pa.Array
    on_lines: pa.Table  # in picoseconds
    on_planes: pa.Table  # in nanoseconds: of the spans that events of other lines are looked up in
    cores: dict[int, tuple[int, int]]  # by line, the stretch that holds all events that are not apart


def _find_apart(piece: Piece) -> tuple[pa.Array, dict[int, tuple[int, int]]]:
    """Tell the singular events, and those that may overlap another piece's.

    Where a line is in order of start or of end, those are the few that reach the first end or the last start.
    """
    is_plain = pc.invert(piece.is_singular)
    starts, ends = piece.extents
    plain = pa.table({"line": piece.line_keys, "start": starts, "end": ends}).filter(is_plain)
    found = plain.group_by("line", use_threads=False).aggregate([("end", "min"), ("start", "max")])
    lines, first_ends, last_starts = (found[name].combine_chunks() for name in ("line", "end_min", "start_max"))
    places = look_up(piece.line_keys, lines, pa.array(range(len(lines)), pa.int32()))
    is_inside = all_of(is_plain, pc.greater(starts, first_ends.take(places)), pc.less(ends, last_starts.take(places)))
    cores = zip(lines.to_pylist(), first_ends.to_pylist(), last_starts.to_pylist(), strict=True)
    return pc.invert(is_inside), {line: (first, last) for line, first, last in cores if first < last}


def survey(piece: Piece) -> Survey:
    is_apart, cores = _find_apart(piece)
    if piece.is_of_host:
        is_span, planes = pc.or_(piece.is_host_marker, piece.named(Name.GPU_PROGRAM)), pa.repeat(HOST, len(piece))
    else:
        is_span, planes = any_of(piece.is_device_marker, piece.is_module), piece.planes
    on_lines = line_edges(piece, pc.and_(is_apart, piece.has_place))
    return Survey(piece.is_of_host, is_apart, on_lines, moments(is_span, planes, *piece.times), cores)


def lines_out_of_order(surveys: list[Survey]) -> pa.Array:
    """Return the lines on which the events of two pieces are mixed in time."""
    cores: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for found in surveys:
        for line, core in found.cores.items():
            cores[line].append(core)
    mixed = [line for line, some in cores.items() if any(b[0] < a[1] for a, b in pairwise(sorted(some)))]
    return pa.array(mixed, pa.int64())
