"""Fuzz the readers of timelines and of Riegeli files. Usage: python -m tests.fuzz.readers SECONDS [SEED]"""

import io
import json
import random
import re
import sys
import time
from contextlib import suppress

from google.protobuf.message import DecodeError

from exporter.base.errors import DamagedInputError, IncompleteInputError
from exporter.families.flatten import flatten
from exporter.families.message import Message
from exporter.families.registry import KINDS, family_of
from exporter.families.xspace.joining import renumber
from exporter.protobuf.pool import literal_class
from exporter.sources import payloads, riegeli
from exporter.sources.cursor import Cursor
from exporter.sources.riegeli import highway
from tests.fuzz.decoder import exactly, seeds
from tests.fuzz.mutate import mutate
from tests.support import data
from tests.support.riegeli import RiegeliWriter

TIMELINE = json.dumps(json.loads((data.DATA / "timelines/cluster/timeline_1.json").read_text())).encode()
(RECORD,) = seeds()["xspace"]
LINE = data.XSpace.FromString(RECORD).planes[0].lines[0].SerializeToString()
_ODD_VALUES = [b"null", b"[]", b"{}", b"true", b'"x"', b"-1", b"0.5", b"1e300", b"9" * 19]


def _flatten(kind, item):
    family = family_of(KINDS[kind])
    message = Message(family.name, item.data, "file", 0, is_converted=item.is_converted, stages=item.stages)
    return flatten("run", [] if family.is_empty(item.data) else [message], ())


def try_timeline(dice):
    """If it is read, then it is JSON, and its ops are all there with their times. yajl allows two more blanks."""
    if dice.random() < 0.5:
        text = mutate(TIMELINE, dice)
    else:
        parts = TIMELINE.split(b": ")
        at = dice.randrange(1, len(parts))
        parts[at] = dice.choice(_ODD_VALUES) + b', "was": ' + parts[at]
        text = b": ".join(parts)
    size = dice.choice([7, 1000, 2**16])
    try:
        items = list(KINDS["timeline"].json_trace.read(text[at : at + size] for at in range(0, len(text), size))[1])
    except DamagedInputError:
        return False
    events = json.loads(re.sub(rb"[\x0b\x0c]", b" ", text)).get("traceEvents")
    events = events if isinstance(events, list) else []  # an export refuses such a file before this reader sees it
    wanted = [(e["ts"], e["dur"]) for e in events if isinstance(e, dict) and e["ph"] == "X"]
    tables = [_flatten("timeline", item).tables.get("node_execs") for item in items]
    found = [(r["all_start_micros"], r["all_end_rel_micros"]) for table in tables if table for r in table.to_pylist()]
    assert sorted(found) == sorted(wanted), text
    return True


def _records(content):
    return riegeli.records(Cursor(io.BufferedReader(io.BytesIO(content)), 0))


def try_riegeli(dice):
    """Damage to the file never changes a record. Damage under a right checksum is refused or read."""
    writer, codec = RiegeliWriter(file := io.BytesIO()), dice.choice([None, "brotli", "zstd", "snappy"])
    writer.add(RECORD, RECORD, codec=codec)
    body, found = file.getvalue()[104:], []
    with suppress(DamagedInputError, IncompleteInputError):
        found += (bytes(record) for _, record in _records(mutate(file.getvalue(), dice)))
    assert found in ([], [RECORD] * 2)
    if dice.random() < 0.3:
        writer.chunk(b"r", mutate(body, dice), 2, 2 * len(RECORD))
    else:
        writer.add(mutate(RECORD, dice))
    item, count, fault = payloads.joined(_records(file.getvalue()), KINDS["xspace"])
    flat = _flatten("xspace", item)
    assert count >= 2 and not flat.refusals and flat.tables["xplane_events"].num_rows >= 4, file.getvalue()
    return fault is None


def try_fallbacks(dice):
    line, line_class = mutate(LINE, dice), literal_class("profiler.XLine", True)
    assert highway.highway_hash(exactly(line)) == highway.hash_in_python(line)
    ids = [renumber.Ids({dice.randrange(-1, 5): dice.choice([1, 300, 2**40]) for _ in range(4)}) for _ in range(2)]
    arguments = (*dice.choice([ids, [None, None]]), dice.choice([0, 5, -(2**62)]))
    try:
        ours = b"".join(run for _, run in renumber.renumber_in_c(exactly(line), *arguments))
        theirs = b"".join(run for _, run in renumber.renumber_in_python(memoryview(line), *arguments))
    except (DamagedInputError, DecodeError):
        return False
    ours, theirs = line_class.FromString(ours), line_class.FromString(theirs)
    ours.DiscardUnknownFields(), theirs.DiscardUnknownFields()
    assert ours.SerializeToString() == theirs.SerializeToString(), (line, arguments)
    return True


def fuzz(attempt, seed, keep_going):
    """Return how many inputs were tried and how many read."""
    dice, tried, read = random.Random(seed), 0, 0
    while keep_going(tried):
        tried, read = tried + 1, read + attempt(dice)
    return tried, read


if __name__ == "__main__":
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else int(time.time())
    for attempt in (try_timeline, try_riegeli, try_fallbacks):
        deadline = time.monotonic() + float(sys.argv[1]) / 3
        tried, read = fuzz(attempt, seed, lambda _, deadline=deadline: time.monotonic() < deadline)
        print(f"seed {seed}, {attempt.__name__}: {tried:,} inputs, {read:,} read, no fault", flush=True)
