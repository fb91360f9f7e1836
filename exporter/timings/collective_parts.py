"""Join the parts of each execution of a collective: its kernels, their barriers, and its asynchronous halves.

The view `collectives` lists each execution once. These are joined:
- An op's kernels and their barriers.
- A `-start` and its `-done`.
- A `send` between slices and its `recv`.

A collective that runs on a SparseCore is listed as the TensorCore op that started it, if that op's name identifies it
as a collective. Otherwise it is listed on one SparseCore.
"""

import re
from typing import NamedTuple

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, LongsOut, compiled
from exporter.tables.columns import MOST, UNKNOWN, Numbering, capped_sum, filled, ints_of, numbered, take
from exporter.timings.ops import Op, identity
from exporter.timings.roles import BARRIER, Of, role_of
from exporter.timings.work import Ops, Work, once, places

# Kinds of part ("shapes"). _MORE_FOLLOWS is any interval of an op's self time but the last.
_WHOLE, _BARRIER, _COPY, _MORE_FOLLOWS = range(4)
_BEGINS, _RECEIVES, _GOES_ON, _ENDS = range(4)  # parts of an asynchronous op ("halves")
_FIRST_KERNEL, _LATEST, _IS_OPEN, _GROUP = range(4)  # fields of the state for one op in one step
_OTHER_HALF = re.compile(r"-(update|done)(\.\d+)*( |$)")


class Parts(NamedTuple):
    """Columns with a row for each op. Ops that belong together have the same number in a column."""

    is_listed: Ints
    same_op: Ints
    kernels: Ints
    shapes: Ints
    neighbours: Ints  # shared by a barrier and the exchanges that it may belong to
    pairs: Ints  # shared by the halves of one asynchronous op
    halves: Ints


@once
def parts_of(ops: Ops) -> Parts | None:
    if not any(is_listed := ints_of(op.role == "collective" and not op.is_offloaded for op in ops)):
        return None
    listed = Ops(op if flag else Op("", None, None, "") for op, flag in zip(ops, is_listed, strict=True))
    kernels = [f"{op.kernel_name or ''} {_peer(op)}" for op in listed]
    keys = {half: {_pair(op) for op in listed if _half(op) == half} for half in (_BEGINS, _ENDS)}
    paired = keys[_BEGINS] & keys[_ENDS]
    return Parts(
        is_listed,
        same_op=listed.numbered_by(identity),
        kernels=ints_of(map(places(kernels).__getitem__, kernels)),
        shapes=ints_of(map(_shape, listed)),
        # A kernel in a CUDA graph has no op name, only its kernel name.
        neighbours=listed.numbered_by(
            lambda op: (op.device, op.program_id, op.op_name != op.kernel_name and op.op_name)
        ),
        pairs=listed.numbered_by(lambda op: _pair(op) if _pair(op) in paired else _loose_pair(op)),
        halves=ints_of(map(_half, listed)),
    )


def _peer(op: Op) -> str:
    """Return the destination in an op's detail. A collective that is done by copies has one copy for each peer."""
    return found[0] if (found := re.search(r"dest:\d+", op.detail or "")) else ""


def _shape(op: Op) -> int:
    if op.is_own_time and not op.calls:
        return _MORE_FOLLOWS
    return {BARRIER: _BARRIER, "copy": _COPY}.get(role_of(Of.KERNEL, op.kernel_name), _WHOLE)


def _half(op: Op) -> int:
    if found := _OTHER_HALF.search(f"{op.opcode} {op.op_type} {op.op_name}"):
        return _ENDS if found[1] == "done" else _GOES_ON
    return _RECEIVES if op.begun_by and "recv" in f"{op.opcode} {op.op_type}" else _BEGINS


def _start_name(op: Op) -> str:
    return re.sub("-(update|done)", "-start", re.sub("^(send|recv)-done", r"\1", op.op_name or ""))


def _pair(op: Op) -> tuple[str, int | None, str]:
    return op.device, op.program_id, op.begun_by or _start_name(op)


def _loose_pair(op: Op) -> tuple[str, int | None, str]:
    """Return a pairing key without the name's numeric suffix, for a -done that does not name its -start."""
    stem = re.sub(r"(\.\d+)+$", "", _start_name(op))
    is_half = stem.endswith("-start") or stem in ("send", "recv")
    return (op.device, op.program_id, f"{stem}.*") if is_half and _half(op) != _RECEIVES else _pair(op)


def join_parts(work: Work, parts: Parts, rows: Ints) -> tuple[Ints, Longs, Longs]:
    """Return a row for each execution, its start and end, and its parts' total time. `rows` must be sorted by start."""
    groups = take(parts.same_op, take(work.of_ops, rows))
    if "execution_id" in work.further:
        numbered(Numbering(), take(work.further["execution_id"][0], rows), groups, groups)
    numbered(in_step := Numbering(), take(work.of_steps, rows), groups, groups)
    found, edges, sums = scratch.ints(len(rows)), filled(2 * len(rows), UNKNOWN), filled(len(rows), UNKNOWN)
    state, of_rows = scratch.ints(_GROUP * (len(in_step) + 1)), (work.of_ops, work.starts, work.lengths)
    count = _join_kernels(rows, groups, *of_rows, parts.kernels, parts.shapes, state, found, edges, sums)
    if _BARRIER in parts.shapes:
        nearest, gaps, ops = scratch.ints(count), filled(count, MOST), take(work.of_ops, found[:count])
        for is_forward in (False, True):
            latest = scratch.ints(len(work.ops))
            _find_exchanges(is_forward, ops, parts.shapes, parts.neighbours, edges, latest, gaps, nearest)
        count = _join_barriers(nearest, found, edges, sums)
    begun = scratch.ints(2 * len(work.ops))
    count = _join_halves(count, work.of_ops, parts.pairs, parts.halves, begun, found, edges, sums)
    return found[:count], edges, sums


@compiled
def _join_kernels(
    rows: Ints,
    groups: Ints,
    ops: Ints,
    starts: Longs,
    lengths: Longs,
    kernels: Ints,
    shapes: Ints,
    state: IntsOut,
    found: IntsOut,
    edges: LongsOut,
    sums: LongsOut,
) -> int:
    """Group kernels into executions, and return the number of executions.

    An op may launch several kernels, such as a copy before the exchange, and each execution begins with the same
    kernel. Copies that follow each other closely count as one exchange.
    """
    count = 0
    for place in range(len(rows)):
        row, group, op, at = rows[place], _GROUP * groups[place], ops[rows[place]], count
        if shapes[op] != _BARRIER:
            before = state[group + _LATEST]
            if shapes[op] == _COPY and state[group + _FIRST_KERNEL] and shapes[ops[found[before]]] == _COPY:
                state[group + _IS_OPEN] = starts[row] <= edges[2 * before + 1] + max(0, lengths[row]) // 2
            state[group + _FIRST_KERNEL] = state[group + _FIRST_KERNEL] or kernels[op] + 1
            if state[group + _FIRST_KERNEL] == kernels[op] + 1 and not state[group + _IS_OPEN]:
                state[group + _LATEST] = count
            at, state[group + _IS_OPEN] = state[group + _LATEST], shapes[op] == _MORE_FOLLOWS
        if at == count or kernels[op] > kernels[ops[found[at]]]:
            found[at], count = row, max(count, at + 1)
        if edges[2 * at] == UNKNOWN:
            edges[2 * at] = starts[row]
        if lengths[row] != UNKNOWN:
            sums[at] = capped_sum(sums[at], lengths[row])
            if starts[row] != UNKNOWN:
                edges[2 * at + 1] = max(edges[2 * at + 1], starts[row] + lengths[row])
    return count


@compiled
def _find_exchanges(
    is_forward: bool,
    ops: Ints,
    shapes: Ints,
    neighbours: Ints,
    edges: Longs,
    latest: IntsOut,
    gaps: LongsOut,
    nearest: IntsOut,
) -> None:
    """Scan in one direction, and set each barrier's `nearest` to the exchange (from 1) on that side if it is nearer."""
    for turn in range(len(ops)):
        at = turn if is_forward else len(ops) - 1 - turn
        other = latest[neighbours[ops[at]]] - 1
        if edges[2 * at + 1] != UNKNOWN and shapes[ops[at]] != _BARRIER:
            latest[neighbours[ops[at]]] = at + 1
        elif edges[2 * at + 1] != UNKNOWN and other >= 0:
            gap = edges[2 * max(at, other)] - edges[2 * min(at, other) + 1]
            if gap < gaps[at]:
                gaps[at], nearest[at] = gap, other + 1


@compiled
def _join_barriers(nearest: Ints, found: IntsOut, edges: LongsOut, sums: LongsOut) -> int:
    for at in range(len(nearest)):
        if nearest[at]:
            exchange = 2 * (nearest[at] - 1)
            edges[exchange] = min(edges[exchange], edges[2 * at])
            edges[exchange + 1] = max(edges[exchange + 1], edges[2 * at + 1])
    kept = 0
    for at in range(len(nearest)):
        if not nearest[at]:
            found[kept], sums[kept] = found[at], sums[at]
            edges[2 * kept], edges[2 * kept + 1] = edges[2 * at], edges[2 * at + 1]
            kept += 1
    return kept


@compiled
def _join_halves(
    count: int,
    ops: Ints,
    pairs: Ints,
    halves: Ints,
    begun: IntsOut,
    found: IntsOut,
    edges: LongsOut,
    sums: LongsOut,
) -> int:
    """Join each -start with its -done, and each send between slices with its recv and their -dones. Return the count.

    `begun` holds each pair's latest execution (from 1) and the number of -dones that the execution still lacks.
    """
    kept = 0
    for at in range(count):
        op = ops[found[at]]
        pair, half = 2 * pairs[op], halves[op]
        first, is_joined = begun[pair] - 1, False
        if first >= 0 and half >= _GOES_ON:
            is_joined = begun[pair + 1] > 0
        elif first >= 0:
            is_joined = half != halves[ops[found[first]]] and (begun[pair + 1] > 0 or half == _RECEIVES)
        if is_joined:
            edges[2 * first + 1], sums[first] = edges[2 * at + 1], UNKNOWN
            begun[pair + 1] += (half < _GOES_ON) - (half == _ENDS)
        else:
            found[kept], sums[kept] = found[at], sums[at]
            edges[2 * kept], edges[2 * kept + 1] = edges[2 * at], edges[2 * at + 1]
            kept += 1
            is_open = half < _GOES_ON and edges[2 * at] != UNKNOWN
            begun[pair], begun[pair + 1] = kept * is_open, is_open
    return kept
