"""Regroup a batch's tables by step and device, with the plain strings that readers see."""

import heapq
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, groupby, repeat
from operator import itemgetter

import pyarrow as pa

from exporter.base import scratch
from exporter.base.spool import Spool
from exporter.base.threads import CORES, map_all
from exporter.families.flatten import Flattened
from exporter.lake.partition import arrange, distinct_steps
from exporter.tables import declarations
from exporter.tables.arrays import arrow_schema
from exporter.tables.picked import as_batch
from exporter.timings.tables import Tables

_SLICES_AT_ONCE = 8
_ROWS_AT_ONCE = 2**14  # as plain strings, a row with a kernel's name may take kilobytes


class _Part:
    """Some rows of one table, and the row range of each step and device. A profile has millions of such ranges."""

    def __init__(self, name: str, table: pa.Table, spool: Spool | None) -> None:
        order, found = arrange(table, sorted(distinct_steps({name: table})), "device" in table.column_names)
        self.name, self._schema = name, arrow_schema(declarations.table(name))
        self._rows = as_batch((table if order is None else table.take(order)).cast(self._schema))
        if spool:
            start = spool.append(data := self._rows.serialize())
            self._rows = slice(start, start + data.size)
        found.sort(key=lambda one: (one.first_step is not None, one.first_step or 0, one.device or ""))
        self._without_step = sum(one.first_step is None for one in found)
        self._steps = array("q", (one.first_step or 0 for one in found))
        self._devices = [one.device or "" for one in found]
        self._starts, self._ends = (array("i", map(itemgetter(field), found)) for field in (2, 3))

    def stretches(self, number: int) -> Iterator[tuple[bool, int, str, int, int, int]]:
        has_step = chain(repeat(False, self._without_step), repeat(True))
        return zip(has_step, self._steps, self._devices, repeat(number), self._starts, self._ends, strict=False)

    def rows(self, spooled: pa.Buffer) -> pa.RecordBatch:
        if not isinstance(self._rows, slice):
            return self._rows
        scratch.hand_back()
        return pa.ipc.read_record_batch(spooled[self._rows], self._schema)


def by_step_and_device(flat: Flattened) -> Iterator[tuple[int | None, str | None, Tables]]:
    """Yield each step and device with its tables.

    A large trace has each step's rows scattered through it, so they are first written to a temporary file.
    """
    spool = Spool() if flat.pieces else None
    parts = [*chain(*map_all(lambda piece: [*_parts(piece, spool)], [[flat.tables], *flat.pieces], CORES))]
    flat.pieces.clear()  # frees the rules' intermediate results
    spooled = pa.py_buffer(spool.whole() if spool else b"")
    rows_of = cache(lambda number: parts[number].rows(spooled))
    stretches = heapq.merge(*(part.stretches(number) for number, part in enumerate(parts)))
    for (has_step, step, device), some in groupby(stretches, itemgetter(0, 1, 2)):
        found = defaultdict(list)
        for *_, number, start, end in some:
            found[parts[number].name].append(rows_of(number).slice(start, end - start))
        yield step if has_step else None, device or None, {name: _table(found[name]) for name in found}


def _table(slices: list[pa.RecordBatch]) -> pa.Table:
    """Join slices into a table, releasing memory on the way: Arrow reads a little of each slice to count its NULLs."""
    if len(slices) <= _SLICES_AT_ONCE:
        return pa.Table.from_batches(slices)
    scratch.hand_back()
    middle = len(slices) // 2
    return pa.concat_tables([_table(slices[:middle]), _table(slices[middle:])])


def _parts(piece: Iterable[Tables], spool: Spool | None) -> Iterator[_Part]:
    for name, table in chain.from_iterable(tables.items() for tables in piece):
        # Skip the tables that all families share, since their ops are named in rows that have no step.
        if name == "traces" or declarations.table(name).family is not None:
            for first in range(0, len(table), _ROWS_AT_ONCE):
                yield _Part(name, table.slice(first, _ROWS_AT_ONCE), spool)
