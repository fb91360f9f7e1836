"""A few events of each kind, on which the rules give what they would give on the whole profile."""

from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.events import Events
from exporter.families.xspace.large.kinds import Kinds
from exporter.families.xspace.large.packed import Packed
from exporter.families.xspace.large.piece import EVENTS, STATS, Piece, renumbered
from exporter.families.xspace.lookup import all_of, any_of, look_up, only
from exporter.tables.arrays import used_text, whole, with_columns

_ONE = pa.scalar(1, pa.int32())


class Thinned(NamedTuple):
    """What is kept of a piece. The first event of each kind stands for all of it."""

    events: pa.Table  # numbered from 0, with the further columns that `thin` describes
    stats: pa.Table
    of_all: Packed  # for each event of the piece, the row here that stands for it


def thin(piece: Piece, kinds: Kinds, launches: pa.Array) -> tuple[Thinned, pa.Array]:
    """Keep the first, the earliest and the latest of each kind, and what they lie in.

    Also return the event_id that stands for each event.
    """
    starts, ends = piece.exact_times
    lengths = piece.summed_ns(pc.subtract(ends, starts))
    columns = {"row": piece.rows, "start": starts, "end": ends, "ps": piece.summed_ps, "ns": lengths}
    wanted = [("row", "min"), ("row", "count"), ("start", "min"), ("start", "max"), ("end", "max")]
    sums = [(name, "sum") for name in ("ps", "ns", "own")]
    table = pa.table({"kind": kinds.numbers, "own": kinds.nesting.own, **columns})
    totals = table.group_by("kind", use_threads=False).aggregate([*wanted, *sums]).sort_by("kind")

    def of_kind(name: str, numbers: pa.Array = kinds.numbers) -> pa.Array:
        return whole(totals[name]).take(numbers)

    firsts = of_kind("row_min")
    is_first = pc.equal(firsts, piece.rows)
    is_kept = any_of(is_first, pc.equal(starts, of_kind("start_min")), pc.equal(ends, of_kind("end_max")))
    while (more := pc.or_(is_kept, piece.among(kinds.holders.filter(is_kept)))) != is_kept:
        is_kept = more
    places = pc.subtract(pc.cumulative_sum(is_kept.cast(pa.int32())), _ONE)
    rows = piece.rows.filter(is_kept)

    def total(name: str) -> pa.Array:
        return pc.if_else(is_first.take(rows), of_kind(name, kinds.numbers.take(rows)), 0)

    first = pa.scalar(piece.first, pa.int32())
    further = {
        "true_id": pc.add(rows, first),
        "is_member": kinds.is_member.take(rows),
        "root": places.take(kinds.roots.take(rows)),
        "launch": launches.take(rows),  # the event_id that stands for it
        "last_start_ns": of_kind("start_max", kinds.numbers.take(rows)),
        # Totals of its kind, or 0 unless it stands for that.
        "count": total("row_count"),
        "summed_ps": total("ps_sum"),
        "summed_ns": total("ns_sum"),
        "own_ps": total("own_sum"),
    }
    events, stats = (_kept(piece.tables[name], is_kept, places) for name in (EVENTS, STATS))
    for name, column in further.items():
        events = events.append_column(name, column)
    return Thinned(events, stats, Packed(row=places.take(firsts))), pc.add(firsts, first)


def _kept(table: pa.Table, is_kept: pa.Array, places: pa.Array) -> pa.Table:
    kept = table.filter(is_kept.take(table["event_id"]))
    kept = pa.table([used_text(whole(column)) for column in kept.columns], schema=kept.schema)
    return with_columns(kept, event_id=places.take(kept["event_id"]))


class Sample(Events):
    def __init__(self, tables: Mapping[str, pa.Table], pieces: list[Thinned]) -> None:
        self.bounds = list(accumulate((piece.events.num_rows for piece in pieces), initial=0))
        events, stats = [], []
        for piece, first in zip(pieces, self.bounds, strict=False):
            roots = pc.add(piece.events["root"], pa.scalar(first, pa.int32()))
            events.append(with_columns(renumbered(piece.events, first), root=roots))
            stats.append(renumbered(piece.stats, first))
        joined = {EVENTS: pa.concat_tables(events), STATS: pa.concat_tables(stats)}
        super().__init__({**tables, **{name: table.combine_chunks() for name, table in joined.items()}})
        self.true_ids, self.is_member = self.column("true_id"), self.column("is_member")
        self.counts, self.summed_ps = self.column("count"), self.column("summed_ps")
        self.launches = look_up(self.column("launch"), self.true_ids, self.rows)

    def summed_ns(self, lengths: pa.Array) -> pa.Array:
        is_summed = all_of(self.is_member, lengths.is_valid())
        return pc.if_else(is_summed, self.column("summed_ns"), super().summed_ns(lengths))

    def nested_left_out(self) -> pa.Array:
        """Return how much of each event that is apart was spent in members that the sample lacks."""
        roots = self.column("root")
        parents = self.nesting.parents.take(roots)
        parents = only(pc.and_(self.is_member, pc.not_equal(parents, roots)), parents)
        table = pa.table({"parent": parents, "ps": pc.subtract(self.column("own_ps"), self.nesting.own)})
        sums = table.group_by("parent", use_threads=False).aggregate([("ps", "sum")])
        return self.by_row(whole(sums["parent"]), whole(sums["ps_sum"])).fill_null(0)
