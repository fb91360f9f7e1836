"""The second pass: sort a piece's events into kinds, such that the rules treat all events of a kind alike.

An event is either apart, and a kind of its own, or a member: one that lies wholly between two edges of its line.
"""

from typing import NamedTuple, get_args

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.faulty_times import LONGEST_OVERLAP_NS, in_hours
from exporter.families.xspace.large.edges import HOST, Edges, line_edges
from exporter.families.xspace.large.piece import Piece
from exporter.families.xspace.lookup import all_of, any_of, follow, has_any, only
from exporter.families.xspace.nesting import Nesting
from exporter.families.xspace.vocabulary import Sort, SortingNumber, SortingText

_NEAR_PS = 2000  # some rules compare nanoseconds, in which an event this close to an edge may be on it
_WIDEST_RANGE = 2**20


class Surroundings(NamedTuple):
    on_lines: Edges
    on_planes: Edges
    out_of_order: pa.Array  # lines


class Kinds(NamedTuple):
    numbers: pa.Array  # from 0, in order of first appearance
    is_member: pa.Array
    nesting: Nesting  # among the members
    roots: pa.Array  # the outermost member that each lies in, or itself
    holders: pa.Array  # the next member on the way there that matters to the rules


def find_kinds(piece: Piece, is_apart: pa.Array, around: Surroundings, *further: pa.Array) -> Kinds:
    """`further` are more values that events of a kind must agree on."""
    lines, (starts, ends) = piece.line_keys, piece.extents
    is_plain = pc.invert(pc.or_(is_apart, pc.is_in(lines, around.out_of_order)))
    is_member = pc.and_not(is_plain, _holds_an_edge(piece, is_plain, around.on_lines))
    earlier, later = pc.subtract(starts, _NEAR_PS), pc.add(ends, _NEAR_PS)
    known = around.on_lines.between(*(column.filter(is_plain) for column in (lines, earlier, later)))
    edges = Edges([known, line_edges(piece, pc.and_not(is_plain, is_member))])
    cells = edges.before(lines, earlier)

    nesting = piece.nest_only(is_member)
    has_ancestry = pc.or_(piece.on_host, piece.is_op)  # no rule asks what a device's other events lie in
    roots, is_askew = follow(nesting.parents, pc.and_(_straddles(piece, nesting), has_ancestry))
    in_op = follow(pc.if_else(piece.is_op, piece.rows, nesting.parents))[0].take(nesting.parents)
    holders = pc.if_else(is_askew, nesting.parents, in_op)
    is_unique = any_of(pc.invert(is_member), is_askew, pc.not_equal(cells, edges.before(lines, later)))

    times = piece.times[0].fill_null(0)
    numbers = _numbered(
        only(is_unique, piece.rows),
        lines,
        cells,
        around.on_planes.before(pa.repeat(HOST, len(piece)), times),
        around.on_planes.before(piece.planes.cast(pa.int64()), times),
        in_hours(piece.exact_times[0]),
        pc.less(*piece.times),
        pc.equal(roots, piece.rows),
        piece.is_launch,
        piece.is_cpu_xla_op,
        *map(piece.named, Sort),
        *map(piece.number, get_args(SortingNumber)),
        *(piece.text(name).indices for name in get_args(SortingText)),
        *further,
    )
    return Kinds(_with_holders(numbers, holders, piece.rows), is_member, nesting, roots, holders)


def _straddles(piece: Piece, nesting: Nesting) -> pa.Array:
    ends = piece.extents[1]
    return pc.greater(ends, ends.take(nesting.parents))


def _holds_an_edge(piece: Piece, is_plain: pa.Array, edges: Edges) -> pa.Array:
    """Tell the plain events that others may lie in, and which must therefore be apart too."""
    lines, (starts, ends) = piece.line_keys, piece.extents
    before, at_start, within, at_end = (
        edges.before(lines, times) for times in (pc.subtract(starts, 1), starts, pc.subtract(ends, 1), ends)
    )
    fills_its_cell = all_of(pc.less(before, at_start), pc.less(within, at_end), pc.less(starts, ends))
    found = pc.and_(is_plain, pc.or_(pc.less(at_start, within), fills_its_cell))
    may_end_late = pc.and_(piece.is_kernel, pc.greater(piece.column("duration_ps"), LONGEST_OVERLAP_NS * 500))
    if not has_any(pc.or_(found, may_end_late)):
        return found
    nesting = piece.nest_only(is_plain)
    is_parent = piece.among(nesting.parents.filter(pc.greater(nesting.depths, 0)))
    found = pc.or_(found, pc.and_(may_end_late, is_parent))
    # Where events straddle, each new edge may cut another of them.
    roots = follow(nesting.parents)[0]
    in_cut_tree, in_askew_tree = (pc.is_in(roots, roots.filter(some)) for some in (found, _straddles(piece, nesting)))
    return pc.or_(found, pc.and_(in_cut_tree, in_askew_tree))


def _numbered(*columns: pa.Array) -> pa.Array:
    """Number the distinct combinations of some integers."""
    keys, size = pa.repeat(0, len(columns[0])), 1
    for column in columns:
        least, greatest = pc.min_max(column).as_py().values()
        if least == greatest and column.null_count in (0, len(column)):
            continue
        if greatest - least > _WIDEST_RANGE:
            column, least, greatest = column.dictionary_encode().indices, 0, len(column)
        width = greatest - least + 2
        if size * width >= 2**63:
            keys, size = keys.dictionary_encode().indices.cast(pa.int64()), len(keys)
        digits = pc.subtract(column.cast(pa.int64()), int(least)).fill_null(width - 1)
        keys, size = pc.add(pc.multiply(keys, width), digits), size * width
    return keys.dictionary_encode().indices


def _with_holders(numbers: pa.Array, holders: pa.Array, rows: pa.Array) -> pa.Array:
    """Events are alike only if all that they lie in is. Each round doubles how far up that has been checked."""
    reached = rows
    while not holders.equals(reached):
        numbers = _numbered(numbers, numbers.take(holders))
        reached, holders = holders, holders.take(holders)
    return numbers
