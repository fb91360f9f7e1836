"""One profile's events as columns, from the tables that hold its facts."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from exporter.families.xspace.lookup import Span, all_of, any_of, by_time, has_any, look_up, only, rows_where
from exporter.families.xspace.nesting import Nesting, nearest, nest
from exporter.families.xspace.vocabulary import Name, Sort, Stat
from exporter.tables.arrays import by_row, choose_text, nulls, taken, used_text, whole

# As in queries/prelude.sql.
_LONGEST_NS, _LATEST_NS, _LATEST_EPOCH_NS = 10**17, 9 * 10**18, 4 * 10**18
_LONGEST_PS = 10**18

_LAST_NUMBER = re.compile(r"(?<!\d)(\d{1,18})\D*$")


def matches(texts: pa.Array, pattern: str) -> pa.Array:
    """Test each distinct text of a dictionary array once."""
    return spread_matches(pc.match_substring_regex(texts.dictionary, pattern), texts)


def spread_matches(found: pa.Array, texts: pa.Array) -> pa.Array:
    return found.take(texts.indices).fill_null(False) if has_any(found) else pa.repeat(False, len(texts))


def last_numbers(texts: pa.Array) -> pa.Array:
    """Return the number in each text such as "train 7"."""
    if texts.null_count == len(texts):
        return nulls(len(texts), pa.int64())
    texts = used_text(texts)
    found = [_LAST_NUMBER.search(text) for text in texts.dictionary.to_pylist()]
    return pa.array([match and int(match[1]) for match in found], pa.int64()).take(texts.indices)


def within(values: pa.Array, least: int, greatest: int) -> pa.Array:
    return all_of(pc.greater_equal(values, least), pc.less_equal(values, greatest))


class Events:
    """Each column has a value for every event, in the order of event_id."""

    def __init__(self, tables: Mapping[str, pa.Table]) -> None:
        self._tables = tables
        self._events, self._stats = tables["xplane_events"], tables["xplane_event_stats"]
        self._stat_names = whole(self._stats["name"])
        self._numbers: dict[str, pa.Array] = {}
        self.rows, self.planes, self.names, self.lines = map(self.column, ("event_id", "plane_index", "name", "line"))
        self.on_device = matches(self.column("plane"), "^/device:")
        self.on_host = pc.invert(self.on_device)

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> pa.Array:
        return whole(self._events[name])

    def table(self, name: str, *columns: str, named: str) -> list[dict[str, Any]]:
        """Return the rows of one of the small tables whose name matches a pattern."""
        table = self._tables[name]
        return list(table.select(columns).filter(matches(table["name"].combine_chunks(), named)).to_pylist())

    def texts_with(self, character: str) -> list[str]:
        """Search all names and text values."""
        columns = (chunk for table in self._tables.values() for column in table.columns for chunk in column.chunks)
        texts = (c.dictionary for c in columns if pa.types.is_dictionary(c.type) and c.type.value_type == pa.string())
        return [text for some in texts for text in some.filter(pc.match_substring(some, character)).to_pylist()]

    def named(self, pattern: Name | Sort) -> pa.Array:
        return matches(self.names, pattern)

    def on_device_line(self, pattern: str) -> pa.Array:
        return pc.and_(self.on_device, matches(self.lines, pattern))

    def _stat(self, name: Stat, *columns: str) -> list[pa.Array]:
        """Return the events that have a stat, and some of its columns."""
        places = pa.array([], pa.int32())
        if (code := self._stat_codes.get(name)) is not None:
            places = pc.indices_nonzero(pc.equal(self._stat_names.indices, code).fill_null(False))
        return [taken(whole(self._stats[column]), places) for column in ("event_id", *columns)]

    @cached_property
    def _stat_codes(self) -> dict[str, pa.Scalar]:
        codes = pc.unique(self._stat_names.indices).drop_null()
        return dict(zip(self._stat_names.dictionary.take(codes).to_pylist(), codes, strict=True))

    def by_row(self, rows: pa.Array, values: pa.Array) -> pa.Array:
        """Return a column with these values in these rows."""
        return values if rows.equals(self.rows) else by_row(len(self), rows, values)

    def column_of(self, values: Mapping[int, int]) -> pa.Array:
        return self.by_row(pa.array(values, pa.int32()), pa.array(values.values(), pa.int32()))

    def among(self, rows: pa.Array) -> pa.Array:
        return self.by_row(rows, rows).is_valid()

    def with_any_stat(self, names: Iterable[Stat]) -> pa.Array:
        owners = [self._stat(name)[0] for name in names if name in self._stat_codes]
        return self.among(pa.concat_arrays(owners)) if owners else pa.repeat(False, len(self))

    def with_number(self, name: Stat) -> tuple[pa.Array, pa.Array]:
        """Return the events that have a stat, and its value: modulo 2^64, since its signedness varies; of a text,
        its last number."""
        owners, signed, unsigned, *texts = self._stat(name, "int64_value", "uint64_value", "str_value", "ref_name")
        return owners, pc.coalesce(signed, unsigned.view(pa.int64()), *map(last_numbers, texts))

    def number(self, name: Stat) -> pa.Array:
        if name not in self._numbers:
            owners, values = self.with_number(name)
            self._numbers[name] = self.by_row(owners, values) if len(owners) else nulls(len(self), pa.int64())
        return self._numbers[name]

    def text(self, name: Stat) -> pa.Array:
        """Return a stat as a dictionary array."""
        owners, *texts = self._stat(name, "str_value", "ref_name")
        if not len(owners):
            return nulls(len(self), pa.dictionary(pa.int32(), pa.string()))
        literal, referred = map(used_text, texts)
        return self.by_row(owners, choose_text(literal.is_valid(), literal, referred))

    @cached_property
    def xla_ops(self) -> pa.Array:
        return self.text("hlo_op")

    @cached_property
    def modules(self) -> pa.Array:
        return self.text("hlo_module")

    @cached_property
    def function_calls(self) -> pa.Array:
        """Of a tf.function's call, whether it was traced."""
        return self.text("tf_function_call")

    @cached_property
    def is_kernel(self) -> pa.Array:
        """Or a copy: anything on a GPU's stream."""
        return self.on_device_line("^Stream #")

    @cached_property
    def is_core_op(self) -> pa.Array:
        on_gpu = matches(self.column("plane"), "^/device:GPU")
        return pc.and_not(self.on_device_line("^(XLA|Sparse Core) Ops$"), on_gpu)

    @cached_property
    def is_module(self) -> pa.Array:
        on_gpu = matches(self.column("plane"), "^/device:GPU")  # where such a line is derived from the kernels
        return pc.and_not(self.on_device_line("^(XLA|Sparse Core) Modules$"), on_gpu)

    @cached_property
    def is_host_marker(self) -> pa.Array:
        return pc.and_(self.on_host, self.number("step_num").is_valid())

    @cached_property
    def is_device_marker(self) -> pa.Array:
        is_numbered = pc.and_(self.on_device, self.number("step_num").is_valid())
        return pc.or_(self.on_device_line("^(Sparse Core )?Steps$"), is_numbered)

    @cached_property
    def launches(self) -> pa.Array:
        """Of a kernel, the host's call."""
        correlations = self.number("correlation_id")
        return look_up(only(self.on_device, correlations), only(self.on_host, correlations), self.rows)

    @cached_property
    def is_launch(self) -> pa.Array:
        return pc.and_(self.on_host, self.number("correlation_id").is_valid())

    @cached_property
    def is_cpu_xla_op(self) -> pa.Array:
        return all_of(self.on_host, matches(self.xla_ops, "."), pc.invert(self.is_launch))

    @cached_property
    def is_op(self) -> pa.Array:
        host_op = pc.and_(self.on_host, self.named(Sort.TENSORFLOW_OP))
        return any_of(self.is_kernel, self.is_core_op, self.is_cpu_xla_op, host_op)

    def _line_starts(self) -> pa.Array:
        stats = self.table("xplane_plane_stats", "int64_value", "uint64_value", named="^profile_start_time$")
        epoch = max((stat["int64_value"] or stat["uint64_value"] or 0 for stat in stats), default=0)
        recorded = self.column("line_timestamp_ns")
        from_epoch = pc.add(recorded, epoch if 0 <= epoch <= _LATEST_EPOCH_NS else 0)
        is_from_start = within(recorded, -_LONGEST_NS, _LONGEST_NS)
        if is_from_start.true_count == len(self):
            return from_epoch
        from_1970 = only(within(recorded, 0, _LATEST_NS), recorded)
        return pc.if_else(is_from_start, from_epoch, from_1970)

    def _times(self, offsets_ps: pa.Array, lengths_ps: pa.Array) -> tuple[pa.Array, pa.Array]:
        """In nanoseconds, as queries/staging/xspace/_events.sql has them. Picoseconds since 1970 overflow."""
        whole = pc.divide(offsets_ps, 1000)
        starts, rest = pc.add(self._line_starts(), whole), pc.subtract(offsets_ps, pc.multiply(whole, 1000))
        lengths = pc.divide(pc.add(rest, only(within(lengths_ps, 0, _LONGEST_PS), lengths_ps)), 1000)
        return starts, pc.add(starts, lengths)

    @cached_property
    def times(self) -> tuple[pa.Array, pa.Array]:
        """Starts and ends by the host's clock, which every line shares."""
        return self._times(self.column("offset_ps"), self.column("duration_ps"))

    @cached_property
    def device_clock(self) -> tuple[pa.Array, pa.Array]:
        """Offsets and lengths by a TPU's own clock, where both are recorded."""
        offsets, lengths = self.number("device_offset_ps"), self.number("device_duration_ps")
        if offsets.is_valid().equals(lengths.is_valid()):
            return offsets, lengths
        return only(lengths.is_valid(), offsets), only(offsets.is_valid(), lengths)

    @cached_property
    def exact_times(self) -> tuple[pa.Array, pa.Array]:
        """Starts and ends by that clock, or else by the host's."""
        offsets, lengths = self.device_clock
        if offsets.null_count == len(self):
            return self.times
        return self._times(
            pc.coalesce(offsets, self.column("offset_ps")), pc.coalesce(lengths, self.column("duration_ps"))
        )

    @cached_property
    def line_keys(self) -> pa.Array:
        return pc.add(pc.multiply(self.planes.cast(pa.int64()), 2**32), self.column("line_index"))

    @cached_property
    def has_place(self) -> pa.Array:
        """Whether it lies somewhere on its line, as an aggregated event does not."""
        return pc.and_(self.times[1].is_valid(), within(self.column("offset_ps"), -(2**63), 2**63 - 1 - _LONGEST_PS))

    @cached_property
    def nesting(self) -> Nesting:
        lengths = pc.if_else(self.has_place, self.column("duration_ps"), -1)
        return nest(self.line_keys, self.column("offset_ps").fill_null(0), lengths)

    @cached_property
    def counts(self) -> pa.Array:
        """How many events each stands for. Sums must go by this and the next two, since a sample differs in them."""
        return pa.repeat(1, len(self))

    @cached_property
    def summed_ps(self) -> pa.Array:
        return self.column("duration_ps").cast(pa.float64(), safe=False)

    def summed_ns(self, lengths: pa.Array) -> pa.Array:
        return lengths.cast(pa.float64(), safe=False)

    def count(self, wanted: pa.Array) -> int:
        return int(pc.sum(self.counts.filter(wanted), min_count=0).as_py())

    def nearest(self, wanted: pa.Array) -> pa.Array:
        """Return the innermost wanted event of its line that each event starts in, other than itself."""
        if not has_any(wanted):
            return nulls(len(self), pa.int32())
        return nearest(self.nesting.parents, *self.times, wanted)

    def spans(self, wanted: pa.Array, values: pa.Array) -> Iterator[Span]:
        return (Span(*row) for row in rows_where(all_of(wanted, pc.less(*self.times)), *self.times, values))

    def in_spans_of_plane(self, wanted: pa.Array) -> pa.Array:
        """Return the wanted event of its plane, on any line, in which each event starts."""
        if not has_any(wanted):
            return nulls(len(self), pa.int32())
        spans, planes = list(self.spans(wanted, self.rows)), pc.run_end_encode(self.planes)
        found, first, place = [], 0, 0
        for end in planes.run_ends.to_pylist():
            begin = place
            while place < len(spans) and spans[place].value < end:
                place += 1
            found.append(by_time(self.times[0][first:end], spans[begin:place]))
            first = end
        return pa.concat_arrays(found)
