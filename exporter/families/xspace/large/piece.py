"""One piece of a large profile: consecutive events of one plane."""

from collections.abc import Mapping
from functools import cached_property
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.events import Events, spread_matches, within
from exporter.families.xspace.lookup import all_of, any_of, has_any
from exporter.families.xspace.nesting import Nesting, nest
from exporter.families.xspace.vocabulary import Name, SingularStat, Sort
from exporter.tables.arrays import with_columns

EVENTS, STATS = "xplane_events", "xplane_event_stats"
_TIMES = ("line_timestamp_ns", "offset_ps", "duration_ps")
# All that `Events` reads.
READ = {
    EVENTS: ("event_id", "plane_index", "plane", "line_index", "line", "name", *_TIMES),
    STATS: ("event_id", "name", "int64_value", "uint64_value", "str_value", "ref_name"),
}

_ANY_NAME = "|".join(f"(?:{name})" for name in Name)
_FURTHEST_PS = 4 * 10**18  # within this, no sum of times overflows


def renumbered(table: pa.Table, by: int) -> pa.Table:
    return with_columns(table, event_id=pc.add(table["event_id"], pa.scalar(by, pa.int32())))


class Piece(Events):
    """Its rows count from 0. All pieces have one dictionary of names, so they share what has been `matched` in it."""

    def __init__(self, tables: Mapping[str, pa.Table], matched: dict[str, pa.Array]) -> None:
        self.first: int = tables[EVENTS]["event_id"][0].as_py()
        self.tables = {name: renumbered(tables[name], -self.first) for name in READ}
        super().__init__({**tables, **self.tables})
        self._matched = matched
        self.is_of_host: bool = self.on_host[0].as_py()

    def _matching(self, pattern: str) -> pa.Array:
        if pattern not in self._matched:
            self._matched[pattern] = pc.match_substring_regex(self.names.dictionary, pattern)
        return self._matched[pattern]

    def named(self, pattern: Name | Sort) -> pa.Array:
        return spread_matches(self._matching(pattern), self.names)

    @cached_property
    def extents(self) -> tuple[pa.Array, pa.Array]:
        """Starts and ends on the line, in picoseconds. They mean nothing for an event without a place."""
        starts = self.column("offset_ps").fill_null(0)
        return starts, pc.add(starts, self.column("duration_ps"))

    @cached_property
    def is_singular(self) -> pa.Array:
        """Tell the events that the rules look at one by one."""
        has_ends = has_any(self._matching(Name.END_OF_OP))  # then `waits` looks at each XLA op's start
        is_usual = all_of(
            self.has_place,
            self.exact_times[1].is_valid(),
            within(self.extents[0], -_FURTHEST_PS, _FURTHEST_PS),
        )
        return any_of(
            pc.invert(is_usual),
            spread_matches(self._matching(_ANY_NAME), self.names),
            self.with_any_stat(get_args(SingularStat)),
            self.is_device_marker,
            self.is_module,
            pc.and_(self.device_clock[0].is_valid(), pc.or_(self.on_host, self.is_kernel)),
            *[self.is_cpu_xla_op] * has_ends,
        )

    def nest_only(self, wanted: pa.Array) -> Nesting:
        """From now on, only the wanted events lie in one another."""
        self.nesting = nest(self.line_keys, self.extents[0], pc.if_else(wanted, self.column("duration_ps"), -1))
        return self.nesting
