"""Match a profile imported from a *.trace.json.gz with the *.xplane.pb of the same recording."""

import hashlib
from collections.abc import Mapping

import pyarrow as pa

from exporter.base.loops import Ints, Longs, compiled
from exporter.families.definition import Fingerprint
from exporter.families.message import Message
from exporter.families.xspace.events import Events
from exporter.tables.arrays import from_rows
from exporter.tables.columns import MOST, UNKNOWN

_STARTS = 6


def rows(run: str, messages: Mapping[int, Message]) -> pa.Table:
    return from_rows("xplane_json_traces", [{"trace_id": trace_id} for trace_id in messages], run=run)


def fingerprint(events: Events) -> int | None:
    """Hash the gaps between the host's first events, which even a truncated JSON has to the nanosecond."""
    timed, starts = events.rows(events.kinds.on_host & events.kinds.lasts), [UNKNOWN]
    for _ in range(_STARTS):
        starts.append(_next_start(timed, events.starts, starts[-1]))
    gaps = ascii([start - starts[1] for start in starts[1:]]).encode()
    return None if starts[-1] == MOST else int.from_bytes(hashlib.blake2b(gaps, digest_size=7).digest(), "little")


def fingerprints(traces: pa.Table) -> dict[int, Fingerprint]:
    return {row["trace_id"]: Fingerprint(0, row["fingerprint"]) for row in traces.to_pylist() if row["fingerprint"]}


@compiled
def _next_start(rows: Ints, starts: Longs, after: int) -> int:
    found = MOST
    for at in range(len(rows)):
        if after < starts[rows[at]] < found:
            found = starts[rows[at]]
    return found
