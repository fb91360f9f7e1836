"""Split tables by step and device."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from exporter.tables.arrays import whole
from exporter.tables.picked import Part, Picked, as_batch

Group = TypeVar("Group")
Place = TypeVar("Place")

_LONG_SLICE = 2048  # slices of this many rows are cheaper than picking the rows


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


def split(
    table: pa.Table, group_of_step: Mapping[int, Group], by_device: bool
) -> Iterator[tuple[Group | None, str | None, Part]]:
    """Yield the rows of each group of steps and each device, ordered by step. No step gives group None."""
    ordered, key = _rank(whole(table["step"]))
    devices: list[str | None] = [None]
    if by_device:  # by device first, so that each part is one range of keys
        column = whole(table["device"])
        devices = column.dictionary.to_pylist()
        key = pc.add(pc.multiply(column.indices, len(ordered) + 1), key)

    def place_of(value: int) -> tuple[Group | None, str | None]:
        device, rank = divmod(value, len(ordered) + 1)
        return group_of_step[ordered[rank]] if rank < len(ordered) else None, devices[device]

    runs = pc.run_end_encode(key)
    if _slices(runs.values) <= max(16, len(key) // _LONG_SLICE):
        for place, ranges in _ranges(runs, place_of).items():
            yield *place, pa.concat_tables(table.slice(start, end - start) for start, end in ranges)
    else:
        batch, order = as_batch(table), pc.sort_indices(key)
        for place, ranges in _ranges(pc.run_end_encode(key.take(order)), place_of).items():
            yield *place, Picked(batch, pa.concat_arrays([order[start:end] for start, end in ranges]))


def _ranges(runs: pa.Array, place_of: Callable[[int], Place]) -> dict[Place, list[list[int]]]:
    """Return the starts and ends of each place's rows, in the order of their keys."""
    ends = runs.run_ends.to_pylist()
    places: dict[Place, list[list[int]]] = defaultdict(list)
    for key, start, end in sorted(zip(runs.values.to_pylist(), [0, *ends[:-1]], ends, strict=True)):
        ranges = places[place_of(key)]
        if ranges and ranges[-1][1] == start:
            ranges[-1][1] = end
        else:
            ranges.append([start, end])
    return places


def _slices(keys: pa.Array) -> int:
    """Count the stretches of these that sorting leaves together."""
    order = pc.sort_indices(keys).cast(pa.int64())
    return 1 + int(pc.not_equal(pc.pairwise_diff(order), 1).true_count)


def _rank(steps: pa.Array) -> tuple[list[int], pa.Array]:
    """Return the distinct steps in order, and each row's place among them; NULL comes last."""
    runs = pc.run_end_encode(steps)
    ordered = pc.unique(runs.values).drop_null().sort()
    ranks = pc.index_in(runs.values, ordered).fill_null(len(ordered)).cast(pa.int64())
    return ordered.to_pylist(), pc.run_end_decode(pa.RunEndEncodedArray.from_arrays(runs.run_ends, ranks))
