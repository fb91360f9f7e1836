"""Find traces that another copy supersedes: truncated profiles, and JSON conversions of another trace."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from exporter.families.definition import ConvertingFamily, Family, Fingerprint

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass
class Copies:
    """The data needed to find superseded traces among some traces of one run."""

    outgrown: set[int] = field(default_factory=set)  # the ids that truncated copies of these traces would have
    converted: dict[int, tuple[bool, ...]] = field(default_factory=dict)  # flaws by trace id; the earliest trace first
    fingerprints: dict[int, Fingerprint] = field(default_factory=dict)

    def learn(self, family: Family, tables: Mapping[str, "pa.Table"]) -> None:
        """Record the converted traces and fingerprints in `tables`, which may hold any subset of the rows."""
        if not isinstance(family, ConvertingFamily):
            return
        if family.converted_table in tables:
            for row in tables[family.converted_table].to_pylist():
                self.converted[row["trace_id"]] = row.get("problem") is not None, not row.get("is_numbered")
        rows = tables.get(family.fingerprint_source[0])
        if rows and set(family.fingerprint_source[1]) <= set(rows.column_names):  # older files may lack a column
            for trace_id, fingerprints in family.fingerprints(rows.select(family.fingerprint_source[1])).items():
                self.fingerprints[trace_id] = self.fingerprints.get(trace_id, Fingerprint()).plus(fingerprints)

    def add(self, other: "Copies") -> None:
        self.outgrown |= other.outgrown
        self.converted |= other.converted
        self.fingerprints |= other.fingerprints

    def superseded(self, among: Collection[int]) -> set[int]:
        found = {trace_id for trace_id in self.outgrown if trace_id in among}
        if self.converted:
            converted = self.converted
            seen = {
                key
                for trace_id, fingerprints in self.fingerprints.items()
                if trace_id not in converted
                for key in fingerprints.keys
            }
            for trace_id in sorted(converted, key=converted.__getitem__):
                keys = self.fingerprints.get(trace_id, Fingerprint()).keys
                if not seen.isdisjoint(keys):
                    found.add(trace_id)
                seen |= keys
        return found
