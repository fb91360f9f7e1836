"""The columns of XSpace tables that are not plain proto fields: hosts, devices and resolved names."""

import re
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from exporter.protobuf.decode.result import Rows
from exporter.tables.arrays import nulls, places_in, spread
from exporter.tables.builder import Builder

PLANES, EVENTS = "planes", "planes.lines.events"
_STAT_LEVELS = (f"{EVENTS}.stats", "planes.stats", "planes.event_metadata.value.stats")
_VALUE_TYPES = ("double", "uint64", "int64", "str", "bytes", "ref")


def named_hosts(levels: dict[str, Rows]) -> dict[int, str]:
    """Return the host of each message that names one."""
    rows = levels["hostnames"]
    pairs = zip(rows.parents.to_pylist(), rows.columns["hostnames"].to_pylist(), strict=True)
    return {message: host for message, host in reversed(list(pairs)) if host}


def host_from_file(source: str) -> str:
    return re.sub(r"(\.xplane)?(\.(pb|pbtxt|binpb|txt|json|riegeli))?(\.(gz|zst))?$", "", source.rpartition("/")[2])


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
    is_set = pc.make_struct(*(builder.field(path, f"{kind}_value").is_valid() for kind in _VALUE_TYPES))
    return spread(_VALUE_TYPES, pc.case_when(is_set, *(pa.scalar(i, pa.int8()) for i in range(len(_VALUE_TYPES)))))


def _resolve(metadata: str, path: str, field: str, builder: Builder) -> pa.Array:
    """Look ids up in a metadata map of the plane that each row belongs to."""
    table, ids = f"{PLANES}.{metadata}", builder.field(path, field).view(pa.int64())
    names = builder.once(table, lambda: builder.field(table, "value.name").dictionary_decode().dictionary_encode())
    if ids.null_count == len(ids):
        return nulls(len(ids), names.type)
    planes, keys = builder.ancestors(path, PLANES), builder.field(table, "key")
    if planes[0] == planes[-1]:
        start, end = builder.levels[table].offsets[planes[0].as_py() :][:2].to_pylist()
        return names[start:end].take(places_in(ids, keys[start:end]))
    distinct = pc.unique(keys)

    def with_plane(of_planes: pa.Array, values: pa.Array) -> pa.Array:
        return pc.add(pc.multiply(of_planes.cast(pa.int64()), len(distinct)), pc.index_in(values, distinct))

    return names.take(pc.index_in(with_plane(planes, ids), with_plane(builder.levels[table].parents, keys)))
