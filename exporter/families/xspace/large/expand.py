"""The last pass: give each event what the rules found for the one that stands for it."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.derive import Related, find_enclosing_ops
from exporter.families.xspace.host_time import span_names, span_rows
from exporter.families.xspace.large.packed import Packed
from exporter.families.xspace.large.piece import EVENTS, STATS, Piece, renumbered
from exporter.families.xspace.large.sample import Sample
from exporter.families.xspace.lookup import has_any, only
from exporter.families.xspace.own_columns import own_columns
from exporter.tables.arrays import constant, taken, whole, with_columns

_SPANS = "xplane_host_spans"


class Expansion:
    """Holds only what it needs of the sample, so that the rest can be freed."""

    def __init__(self, sample: Sample, related: Related, stand_ins: list[Packed]) -> None:
        self._stand_ins, self._bounds = stand_ins, sample.bounds
        self._programs, self._space = related.programs, related.space
        ids, found, spans = sample.true_ids, related.columns, related.tables[_SPANS]
        self._is_member = sample.is_member
        self._is_span = pc.and_(sample.is_member, sample.among(whole(spans["event_id"])))
        self._columns = found | {
            "depth": found["depth"].take(sample.column("root")),
            "nested_ps": pc.add(found["nested_ps"], sample.nested_left_out()),
            "enclosing_op_id": ids.take(found["enclosing_op_id"]),
            "execution_id": ids.take(found["execution_id"]),
        }
        tables = related.tables | {_SPANS: spans.filter(pc.invert(sample.is_member.take(spans["event_id"])))}
        self.tables = {
            name: with_columns(table, event_id=ids.take(table["event_id"]))
            if "event_id" in table.schema.names
            else table
            for name, table in tables.items()
        }

    def rows(self, index: int, piece: Piece, facts: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
        (stand_ins,) = self._stand_ins[index].unpack()
        stand_ins = pc.add(stand_ins, pa.scalar(self._bounds[index], pa.int32()))
        columns = {name: taken(column, stand_ins) for name, column in self._columns.items()}

        # How the members lie in one another is their own affair.
        is_member = self._is_member.take(stand_ins)
        nesting = piece.nest_only(is_member)
        columns["depth"] = pc.add(columns["depth"], nesting.depths)
        nested = pc.subtract(piece.column("duration_ps"), nesting.own)
        columns["nested_ps"] = pc.if_else(is_member, nested, columns["nested_ps"])
        if has_any(pc.greater(nesting.depths, 0)):
            enclosing = pc.add(only(is_member, find_enclosing_ops(piece)), pa.scalar(piece.first, pa.int32()))
            columns["enclosing_op_id"] = pc.coalesce(enclosing, columns["enclosing_op_id"])

        tables = {
            EVENTS: with_columns(facts[EVENTS], **columns, **own_columns(piece, self._programs)),
            STATS: with_columns(facts[STATS], step=columns["step"].take(piece.tables[STATS]["event_id"])),
        }
        if rows := piece.rows.filter(self._is_span.take(stand_ins)):
            spans = pa.table({"event_id": rows, "cause": constant("host", len(rows)), "name": span_names(piece, rows)})
            tables[_SPANS] = renumbered(span_rows(piece, spans, columns["step"], self._space), piece.first)
        return tables
