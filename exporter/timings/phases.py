"""Each device's time and FLOPs in each step, by phase."""

from collections import defaultdict

import pyarrow as pa

from exporter.base import scratch
from exporter.base.loops import Ints, IntsOut, Longs, LongsOut, compiled
from exporter.tables.columns import MOST, UNKNOWN, capped_sum, filled, longs_of, to_arrow
from exporter.timings.model_names import PHASES
from exporter.timings.ops import completed, identity, is_ranked
from exporter.timings.work import Ops, Work, once

_PRECISIONS = {"8-bit": "flops_8_bit", "tf32": "flops_tf32", "fp32": "flops_fp32"}
COLUMNS = (
    *(f"{phase}_ns" for phase in PHASES),
    *(f"{phase}_flops" for phase in PHASES),
    *_PRECISIONS.values(),
    "uncounted_ns",
)
_WIDTH = 14
# Fields of each op's record: four output columns, its FLOPs, and its number if it runs once per program. -1 is none.
_TIME, _UNCOUNTED, _FLOPS, _PRECISION, _AMOUNT, _ONCE, _OF_OP = range(7)


def sum_phases(work: Work, cells: Ints, count: int) -> Longs:
    """Return the sums of COLUMNS for each cell (one device in one step). `cells` gives each row's cell."""
    facts, sums = longs_of(_facts(work.ops)), filled(_WIDTH * count, UNKNOWN)
    for number in () if work.has_all_executions else _minor_kernels(work):
        facts[_OF_OP * number + _FLOPS] = facts[_OF_OP * number + _PRECISION] = -1
    executions = work.further["execution_id"][0] if "execution_id" in work.further else scratch.ints(0)
    _add_phases(cells, work.of_ops, executions, work.lengths, facts, scratch.ints(len(work.ops)), sums)
    return sums


def phase_columns(sums: Longs, cells: Ints) -> dict[str, pa.Array]:
    """Return COLUMNS for some cells."""
    _by_column(sums, cells, values := scratch.longs(_WIDTH * len(cells)))
    every = to_arrow(values, UNKNOWN)
    return {name: every.slice(place * len(cells), len(cells)) for place, name in enumerate(COLUMNS)}


@compiled
def _by_column(sums: Longs, cells: Ints, values: LongsOut) -> None:
    for at in range(len(cells)):
        for place in range(_WIDTH):
            values[place * len(cells) + at] = sums[_WIDTH * cells[at] + place]


@once
def _facts(ops: Ops) -> list[int]:
    facts = list[int]()
    for op, number in zip(map(completed, ops), ops.numbered_by(identity), strict=True):
        # An op that encloses other ops reports their FLOPs, which must not be counted twice.
        has_flops = is_ranked(op) and op.flops is not None and not op.is_own_time
        precision = _PRECISIONS.get(op.precision or "") if has_flops and op.product_phase != "recomputed" else None
        may_multiply = (
            op.multiplies is not False and (op.flops is None or op.precision == "fp64") and not op.is_own_time
        )
        facts += (
            PHASES.index(op.phase) if is_ranked(op) else -1,
            COLUMNS.index("uncounted_ns") if op.role == "compute" and may_multiply else -1,
            len(PHASES) + PHASES.index(op.product_phase) if has_flops else -1,
            COLUMNS.index(precision) if precision else -1,
            min(MOST, (op.flops or 0) * max(0, op.calls)),
            number if op.in_entry and op.kernel_name else -1,
        )
    return facts


def _minor_kernels(work: Work) -> list[int]:
    """Return the kernels whose FLOPs are skipped: all but the least frequent kernel of each op.

    An execution launches each of its op's kernels at least once, so the least frequent one best counts the executions.
    """
    kernels = defaultdict[object, dict[str | None, list[int]]](lambda: defaultdict(list))
    for number, op in enumerate(work.ops):
        if op.flops and op.kernel_name and is_ranked(op):
            kernels[identity(op)][op.kernel_name].append(number)
    if not any(len(some) > 1 for some in kernels.values()):
        return []
    counts = scratch.longs(len(work.ops))
    _count_ops(work.of_ops[: work.op_rows], counts)

    def rarity(numbers: list[int]) -> tuple[int, str]:
        return sum(counts[number] for number in numbers), work.ops[numbers[0]].precision or ""

    return [
        number for some in kernels.values() for numbers in sorted(some.values(), key=rarity)[1:] for number in numbers
    ]


@compiled
def _count_ops(ops: Ints, counts: LongsOut) -> None:
    for row in range(len(ops)):
        counts[ops[row]] += 1


@compiled
def _add_phases(
    cells: Ints, ops: Ints, executions: Ints, lengths: Longs, facts: Longs, latest: IntsOut, sums: LongsOut
) -> None:
    """Add each row's time and FLOPs to its cell. `latest` holds the last execution that counted each op's FLOPs."""
    for row in range(len(cells)):
        cell, op = _WIDTH * cells[row], _OF_OP * ops[row]
        is_repeat = False
        if facts[op + _FLOPS] >= 0 and facts[op + _ONCE] >= 0 and len(executions) and executions[row]:
            is_repeat = latest[facts[op + _ONCE]] == executions[row]
            latest[facts[op + _ONCE]] = executions[row]
        for field in range(_AMOUNT):
            is_time = field < _FLOPS
            if facts[op + field] >= 0 and (lengths[row] != UNKNOWN if is_time else not is_repeat):
                at = cell + facts[op + field]
                sums[at] = capped_sum(sums[at], lengths[row] if is_time else facts[op + _AMOUNT])
