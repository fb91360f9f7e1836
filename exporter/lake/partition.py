"""Split tables by step and device."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from exporter.tables.arrays import whole
from exporter.tables.columns import MOST, counting, from_arrow, in_order, lower_bound, to_arrow
from exporter.tables.picked import Part, Picked, as_batch


def step_groups(steps: set[int], per_partition: int | None, preceding: Sequence[int] = ()) -> list[list[int]]:
    """Group steps in order. `preceding` are those of a partition that an earlier batch left unfilled."""
    if per_partition and preceding and steps and preceding[-1] <= min(steps):
        steps = steps | set(preceding)
    ordered = sorted(steps)
    size = per_partition or max(1, len(ordered))
    return [ordered[start : start + size] for start in range(0, len(ordered), size)]


def distinct_steps(tables: Mapping[str, pa.Table]) -> set[int]:
    return distinct_values(table["step"] for table in tables.values())


def distinct_values(columns: Iterable[pa.Array | pa.ChunkedArray]) -> set[int]:
    """Rows of one step or trace lie together, so runs are far fewer than rows."""
    runs = [pc.run_end_encode(chunk).values for column in columns for chunk in getattr(column, "chunks", [column])]
    return {value for values in runs for value in pc.unique(values).drop_null().to_pylist()}


class Stretch(NamedTuple):
    first_step: int | None  # of its group; None for the rows without a step
    device: str | None
    start: int
    end: int


def arrange(table: pa.Table, firsts: Sequence[int] | None, by_device: bool) -> tuple[pa.Array | None, list[Stretch]]:
    """Return the rows in order of device and step, unless they lie so, and where each device and group is among them.

    `firsts` has the first step of each group, in order. Without them, and without devices, all rows are one stretch.
    """
    column, names = whole(table["step"]), whole(table["device"]) if by_device else None
    steps, devices = from_arrow(column, MOST), [None] if names is None else names.dictionary.to_pylist()
    # Rows without a step come after the others of their device.
    places = from_arrow(
        pc.add(column.is_null().cast(pa.int64()), 0 if names is None else pc.multiply(names.indices, 2))
    )
    order, stretches, start = in_order(unsorted := counting(0, len(column)), places, steps), [], 0
    while start < len(order):
        place, step = places[order[start]], steps[order[start]]
        end = len(order) if firsts is None else lower_bound(order, places, place + 1, start, len(order))
        group = bisect_right(firsts, step) if firsts and not place & 1 else 0
        if firsts and 0 < group < len(firsts):
            end = lower_bound(order, steps, firsts[group], start, end)
        stretches.append(Stretch(firsts[group - 1] if firsts and group else None, devices[place >> 1], start, end))
        start = end
    return None if order is unsorted else to_arrow(order).cast(pa.int64()), stretches


def split(
    table: pa.Table, firsts: Sequence[int] | None, by_device: bool
) -> Iterator[tuple[int | None, str | None, Part]]:
    order, stretches = arrange(table, firsts, by_device)
    rows = table if order is None else Picked(as_batch(table), order)
    return ((first, device, rows.slice(start, end - start)) for first, device, start, end in stretches)
