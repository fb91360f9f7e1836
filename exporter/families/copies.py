"""Tell the traces that hold no more than another does, although their ids differ."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from exporter.families.definition import Family, Marks

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass
class Copies:
    """What is known of some traces of one run."""

    outgrown: set[int] = field(default_factory=set)  # the ids that shorter versions of them would have
    renderings: dict[int, tuple[bool, ...]] = field(default_factory=dict)  # with their flaws; the earliest first
    marks: dict[int, Marks] = field(default_factory=dict)

    def learn(self, family: Family, tables: Mapping[str, "pa.Table"]) -> None:
        """The tables may be any part of those traces."""
        if family.rendering_table in tables:
            for row in tables[family.rendering_table or ""].to_pylist():
                self.renderings[row["trace_id"]] = row.get("problem") is not None, not row.get("is_numbered")
        rows = tables.get(family.marked_by[0]) if family.marked_by else None
        if family.marked_by and rows and set(family.marked_by[1]) <= set(rows.column_names):  # older files may lack one
            for trace_id, marks in family.marks(rows.select(family.marked_by[1])).items():
                self.marks[trace_id] = self.marks.get(trace_id, Marks()).plus(marks)

    def add(self, other: "Copies") -> None:
        self.outgrown |= other.outgrown
        self.renderings |= other.renderings
        self.marks |= other.marks

    def lesser(self, among: Collection[int]) -> set[int]:
        found = {trace_id for trace_id in self.outgrown if trace_id in among}
        if self.renderings:
            renderings = self.renderings
            seen = {key for trace_id, marks in self.marks.items() if trace_id not in renderings for key in marks.keys}
            for trace_id in sorted(renderings, key=renderings.__getitem__):
                keys = self.marks.get(trace_id, Marks()).keys
                found.update([trace_id] * (not seen.isdisjoint(keys)))
                seen |= keys
        return found
