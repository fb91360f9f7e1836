"""Build the declared tables from decoded levels."""

from collections.abc import Callable, Collection, Hashable
from typing import Any, TypeAlias, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from exporter.protobuf.decode.plan import join
from exporter.protobuf.decode.result import Decoded, Rows
from exporter.tables import declarations
from exporter.tables.arrays import assemble, constant, list_of, nulls, spread, stored_type, with_nulls

Result = TypeVar("Result")
# A function is called only if its column is needed. It takes the builder as an argument, to avoid a reference cycle.
Provided: TypeAlias = pa.Array | Callable[["Builder"], pa.Array]


class Builder:
    """Fills each column from the source that its declaration names.

    A family's code supplies the other columns with `provide`, and nested levels inherit them.
    """

    def __init__(
        self,
        decoded: Decoded,
        run: str,
        steps: list[int | None],
        trace_ids: list[int],
        remembered: dict[Hashable, Any] | None = None,
    ) -> None:
        self.levels = decoded.levels
        self._run = run
        self._provided: dict[tuple[str, str], Provided] = {}
        self._ancestors: dict[tuple[str, str], pa.Array] = {}
        self._remembered = {} if remembered is None else remembered
        self.provide("", step=pa.array(steps, pa.int64()), trace_id=pa.array(trace_ids, pa.int64()))

    def provide(self, path: str, **columns: Provided) -> None:
        self._provided.update({(path, name): array for name, array in columns.items()})

    def once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return a cached value that is the same for every piece of a large message. The pieces share `remembered`."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        result: Result = self._remembered[key]
        return result

    def field(self, path: str, name: str) -> pa.Array:
        """Return a proto field for each row of a level: enums by name, repeated fields as lists."""
        rows, full = self.levels[path], join(path, name)
        if full not in rows.columns:
            below = next(r for r in self.levels.values() if r.level.parent == path and full in r.columns)
            return self._lists(rows, below, full)
        return _values(rows, full)

    def ancestors(self, path: str, above: str) -> pa.Array:
        """Return, for each row of a level, its row in a level above it."""
        rows = self.levels[path]
        parent = rows.level.parent or ""
        if parent == above:
            return rows.parents
        if (path, above) not in self._ancestors:
            self._ancestors[path, above] = self.inherit(self.ancestors(parent, above), parent, path)
        return self._ancestors[path, above]

    def inherit(self, array: pa.Array, above: str, path: str) -> pa.Array:
        """Repeat a column of one level for the rows of a level below it."""
        if above == path:
            return array
        if len(array) == 1 and not isinstance(array, pa.DictionaryArray):
            count = len(self.levels[path])
            return nulls(count, array.type) if array.null_count else pa.repeat(array[0], count)
        return pc.take(array, self.ancestors(path, above), boundscheck=False)

    def build(self, tables: Collection[declarations.Table]) -> dict[str, pa.Table]:
        """Build the given tables, omitting empty ones. Derived columns are left NULL."""
        built = {}
        for table in tables:
            if parts := [self._build_part(table, path) for path in table.rows if len(self.levels[path])]:
                built[table.name] = pa.concat_tables(parts)
        self._ancestors.clear()  # free memory for the derived tables, since the builder stays alive
        return built

    def _build_part(self, table: declarations.Table, path: str) -> pa.Table:
        part = assemble(table, {column.name: self._column(column, path) for column in table.columns})
        order = self._order_by_map_key(path)
        return part if order is None else part.take(order)

    def _column(self, column: declarations.Column, path: str) -> pa.Array:
        if column.name == "run":
            return constant(self._run, len(self.levels[path]))
        above: str | None = path
        while above is not None:
            if (given := self._provided.get((above, column.name))) is not None:
                return self.inherit(given(self) if callable(given) else given, above, path)
            above = self.levels[above].level.parent
        origin = column.ordinal or column.serial or column.of
        origin = path if origin == "." else origin
        if column.field:
            return self.inherit(self.field(origin, column.field), origin, path)
        if column.derived:
            return nulls(len(self.levels[path]), stored_type(column))
        if not (column.ordinal or column.serial):
            raise LookupError(f"nothing supplies the column {column.name}")
        rows = self.levels[origin]
        return self.inherit(rows.ordinals if column.ordinal else rows.serials, origin, path)

    def _order_by_map_key(self, path: str) -> pa.Array | None:
        """Return the order that sorts rows in or below a map by key, since map order varies between encodings."""
        level = self.levels[path].level
        while not level.is_map:
            if level.parent is None:
                return None
            level = self.levels[level.parent].level
        key = self.field(level.path, "key")
        key = key.dictionary_decode() if isinstance(key, pa.DictionaryArray) else key
        keys = {"parent": self.levels[level.path].parents, "key": key}
        sortable = pa.table({name: self.inherit(array, level.path, path) for name, array in keys.items()})
        return pc.sort_indices(sortable, [("parent", "ascending"), ("key", "ascending")])

    @staticmethod
    def _lists(rows: Rows, below: Rows, full: str) -> pa.Array:
        values = _values(below, full)
        lists = pa.ListArray.from_arrays(below.offsets, values, list_of(values.type))
        guard = below.level.guard
        return lists if guard is None else with_nulls(lists, pc.invert(rows.columns[guard]))


def _values(rows: Rows, path: str) -> pa.Array:
    enum = next(slot.enum for slot in rows.level.slots if slot.path == path)
    if enum is None:
        return rows.columns[path]
    numbers, known = rows.columns[path].dictionary_encode(), enum.values_by_number
    return spread([known[n].name if n in known else str(n) for n in numbers.dictionary.to_pylist()], numbers.indices)
