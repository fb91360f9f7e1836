"""Split tables by step and device."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from exporter.base import scratch
from exporter.base.loops import Bytes, Ints, Longs, LongsOut, compiled
from exporter.tables.arrays import as_one_array
from exporter.tables.columns import counting, in_order, ints_of, longs_of, lower_bound, to_arrow, unmasked, validity
from exporter.tables.picked import Part, Picked, as_batch


def step_groups(steps: set[int], per_partition: int | None, preceding: Sequence[int] = ()) -> list[list[int]]:
    """Split the sorted steps into partitions. `preceding` has the steps of an earlier batch's unfilled partition."""
    if per_partition and preceding and steps and preceding[-1] <= min(steps):
        steps = steps | set(preceding)
    ordered = sorted(steps)
    size = per_partition or max(1, len(ordered))
    return [ordered[start : start + size] for start in range(0, len(ordered), size)]


def distinct_steps(tables: Mapping[str, pa.Table]) -> set[int]:
    return distinct_values(table["step"] for table in tables.values())


def distinct_values(columns: Iterable[pa.Array | pa.ChunkedArray]) -> set[int]:
    """Return the columns' distinct values. Run-length encoding is quick, as a step's or trace's rows are adjacent."""
    runs = [pc.run_end_encode(chunk).values for column in columns for chunk in getattr(column, "chunks", [column])]
    return {value for values in runs for value in pc.unique(values).drop_null().to_pylist()}


class Stretch(NamedTuple):
    first_step: int | None  # of its group; None for the rows without a step
    device: str | None
    start: int
    end: int


def arrange(table: pa.Table, firsts: Sequence[int] | None, by_device: bool) -> tuple[pa.Array | None, list[Stretch]]:
    """Return the row order by device and step (None if already sorted), and the range of each device and step group.

    `firsts` has the first step of each group, in order. With neither `firsts` nor `by_device`, all rows are one range.
    """
    column, names = as_one_array(table["step"]), as_one_array(table["device"]) if by_device else None
    devices = [None] if names is None else names.dictionary.to_pylist()
    of_rows = (
        (ints_of([]) if names is None else unmasked(names.indices.cast(pa.int32()))),
        validity(column),
        unmasked(column),
    )
    count = _find_runs(*of_rows, longs_of([]), longs_of([]), longs_of([]))
    edges, places, steps = scratch.longs(count + 1), scratch.longs(count), scratch.longs(count)
    _find_runs(*of_rows, edges, places, steps)
    order, rows = in_order(unsorted := counting(0, count), places, steps), None
    if order is not unsorted:
        _rows_of_runs(order, edges, rows := scratch.longs(len(column)), edges := scratch.longs(count + 1))
    stretches, start = [], 0
    while start < count:
        place, step = places[order[start]], steps[order[start]]
        end = count if firsts is None else lower_bound(order, places, place + 1, start, count)
        group = bisect_right(firsts, step) if firsts and not place & 1 else 0
        if firsts and 0 < group < len(firsts):
            end = lower_bound(order, steps, firsts[group], start, end)
        first_step = firsts[group - 1] if firsts and group else None
        stretches.append(Stretch(first_step, devices[place >> 1], edges[start], edges[end]))
        start = end
    return None if rows is None else to_arrow(rows), stretches


@compiled
def _find_runs(
    devices: Ints, has_step: Bytes, of_rows: Longs, edges: LongsOut, places: LongsOut, steps: LongsOut
) -> int:
    """Count the ranges of adjacent rows with one device and step, and fill the output arrays unless they are empty.

    A place is twice the device's index, plus 1 for rows without a step, so that these sort last within their device.
    """
    count, last_place, last_step = 0, -1, 0
    for row in range(len(of_rows)):
        is_valid = has_step[row >> 3] >> (row & 7) & 1
        place, step = (2 * devices[row] if len(devices) else 0) + 1 - is_valid, of_rows[row] * is_valid
        if place != last_place or step != last_step:
            if len(edges):
                edges[count], places[count], steps[count] = row, place, step
            count, last_place, last_step = count + 1, place, step
    if len(edges):
        edges[count] = len(of_rows)
    return count


@compiled
def _rows_of_runs(order: Ints, edges: Longs, rows: LongsOut, new_edges: LongsOut) -> None:
    count = 0
    for at in range(len(order)):
        for row in range(edges[order[at]], edges[order[at] + 1]):
            rows[count] = row
            count += 1
        new_edges[at + 1] = count


def split(
    table: pa.Table, firsts: Sequence[int] | None, by_device: bool
) -> Iterator[tuple[int | None, str | None, Part]]:
    order, stretches = arrange(table, firsts, by_device)
    rows = table if order is None else Picked(as_batch(table), order)
    return ((first, device, rows.slice(start, end - start)) for first, device, start, end in stretches)
