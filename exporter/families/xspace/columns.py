"""The columns of XSpace tables that are not plain proto fields: hosts, devices and resolved names."""

import re
from functools import partial

import pyarrow as pa

from exporter.base import scratch
from exporter.base.loops import Bytes, Ints, IntsOut, Longs, LongsOut, compiled
from exporter.protobuf.decode.result import Rows
from exporter.tables.arrays import nulls
from exporter.tables.builder import Builder
from exporter.tables.columns import UNKNOWN, Numbering, from_arrow, number_of, slot_of, to_arrow, unmasked, validity

PLANES, EVENTS = "planes", "planes.lines.events"
_STAT_LEVELS = (f"{EVENTS}.stats", "planes.stats", "planes.event_metadata.value.stats")
_VALUE_TYPES = ("double", "uint64", "int64", "str", "bytes", "ref")


def named_hosts(levels: dict[str, Rows]) -> dict[int, str]:
    """Return the host of each message that names one."""
    rows = levels["hostnames"]
    pairs = zip(rows.parents.to_pylist(), rows.columns["hostnames"].to_pylist(), strict=True)
    return {message: host for message, host in reversed(list(pairs)) if host}


def host_from_file(source: str) -> str:
    return re.sub(
        r"(\.xplane|\.trace(?=\.json))?(\.(pb|pbtxt|binpb|txt|json|riegeli))?(\.(gz|zst))?$",
        "",
        source.rpartition("/")[2],
    )


def provide(builder: Builder, sources: list[str]) -> None:
    named = named_hosts(builder.levels)
    hosts = [named.get(i) or host_from_file(source) for i, source in enumerate(sources)]
    builder.provide("", host=pa.array(hosts, pa.string()))
    planes = zip(builder.levels[PLANES].parents.to_pylist(), builder.field(PLANES, "name").to_pylist(), strict=True)
    devices = [f"{hosts[message]}/{_unit(plane)}" for message, plane in planes]
    builder.provide(PLANES, device=pa.array(devices, pa.string()).dictionary_encode())

    builder.provide(EVENTS, name=partial(_resolve, "event_metadata", EVENTS, "metadata_id"))
    for path in _STAT_LEVELS:
        builder.provide(
            path,
            name=partial(_resolve, "stat_metadata", path, "metadata_id"),
            ref_name=partial(_resolve, "stat_metadata", path, "ref_value"),
            value_type=partial(_value_types, path),
        )


def _unit(plane: str) -> str:
    return plane.removeprefix("/device:") if plane.startswith("/device:") else "CPU:0"


def _value_types(path: str, builder: Builder) -> pa.Array:
    types = scratch.ints(len(builder.levels[path]))
    for number, kind in enumerate(_VALUE_TYPES, 1):
        if (values := builder.field(path, f"{kind}_value")).null_count < len(values):
            _mark_valid(validity(values), number, types)
    return pa.DictionaryArray.from_arrays(to_arrow(types, 0), pa.array(["", *_VALUE_TYPES]), safe=False)


@compiled
def _mark_valid(is_valid: Bytes, number: int, types: IntsOut) -> None:
    for at in range(len(types)):
        types[at] += number * (is_valid[at >> 3] >> (at & 7) & 1)


def _resolve(metadata: str, path: str, field: str, builder: Builder) -> pa.Array:
    """Look ids up in a metadata map of the plane that each row belongs to."""
    table, ids = f"{PLANES}.{metadata}", builder.field(path, field).view(pa.int64())
    names = builder.once(table, lambda: builder.field(table, "value.name").dictionary_decode().dictionary_encode())
    if ids.null_count == len(ids):
        return nulls(len(ids), names.type)
    entries, found = builder.once((table, "keys"), partial(_number_keys, builder, table)), scratch.ints(len(ids))
    planes, codes = unmasked(builder.ancestors(path, PLANES)), from_arrow(names.indices, -1)
    _look_up(planes, from_arrow(ids), codes, entries.slots, entries.pairs, found)
    return pa.DictionaryArray.from_arrays(to_arrow(found, -1), names.dictionary, safe=False)


def _number_keys(builder: Builder, table: str) -> Numbering:
    """Number the (plane, key) pairs of a metadata map. Keys are unique, so an entry's number is its row plus 1."""
    planes, keys = unmasked(builder.levels[table].parents), unmasked(builder.field(table, "key"))
    entries = Numbering(len(keys))
    _number_entries(planes, keys, entries.slots, entries.pairs)
    return entries


@compiled
def _number_entries(planes: Ints, keys: Longs, slots: IntsOut, pairs: LongsOut) -> None:
    for at in range(len(keys)):
        number_of(planes[at], keys[at], slots, pairs)


@compiled
def _look_up(planes: Ints, ids: Longs, codes: Ints, slots: Ints, pairs: Longs, found: IntsOut) -> None:
    for at in range(len(ids)):
        entry = slots[slot_of(planes[at], ids[at], slots, pairs)] if ids[at] != UNKNOWN else 0
        found[at] = codes[entry - 1] if entry else -1
