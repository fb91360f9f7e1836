"""Fuzz the C decoder against its Python fallback. Usage: python -m tests.fuzz.decoder SECONDS [SEED]"""

import ctypes
import random
import sys
import time
from unittest import mock

from google.protobuf import text_format

from exporter.base import limits
from exporter.base.errors import DamagedInputError
from exporter.families.definition import StreamedFamily
from exporter.families.registry import FAMILIES
from exporter.protobuf.decode import fallback, native
from exporter.protobuf.decode.pieces import CutMessage
from tests.fuzz.mutate import mutate
from tests.support import data


def exactly(message):
    """A buffer of the exact size, so that a sanitizer sees a read of even one byte too many."""
    return memoryview((ctypes.c_ubyte * len(message)).from_buffer_copy(message)).cast("B") if message else message


def assert_pieces_agree(family, message, piece_bytes):
    whole = native.decode(family.plan, [message])
    try:
        cut = CutMessage(family.plan, family.events_field, exactly(message), piece_bytes)
        elements = sum(len(cut.piece(index).levels[family.events_field]) for index in range(len(cut)))
        found = cut.outline().digests, elements
    except DamagedInputError:
        found = [], 0
    assert found == (whole.digests, len(whole.levels[family.events_field])), (message, piece_bytes)


def assert_decoders_agree(plan, messages):
    """Return how many of the messages were refused."""
    ours, theirs = native.decode(plan, [*map(exactly, messages)]), fallback.decode(plan, messages)
    assert ours.refusals.keys() == theirs.refusals.keys(), (ours.refusals, theirs.refusals, messages)
    assert ours.digests == theirs.digests, messages
    for path, rows in ours.levels.items():
        other = theirs.levels[path]
        for name in ("offsets", "parents", "ordinals", "serials"):
            assert getattr(rows, name).equals(getattr(other, name)), (path, name, messages)
        for name, column in rows.columns.items():
            column.validate(full=True)
            assert repr(column.to_pylist()) == repr(other.columns[name].to_pylist()), (name, messages)
    return len(ours.refusals)


def seeds():
    rare = text_format.Parse((data.DATA / "cases/rare_fields.pbtxt").read_text(), data.StepStats())
    queue = data.RunMetadata.FromString((data.DATA / "tf115_queue/run_metadata/step_0.pb").read_bytes())
    space = data.profile({"/host:CPU": {"main": [("a:B", 1, 2, {"x": 1, "y": "text"}), ("c", 0, 0, {"x": 0})]}})
    space.planes[0].stats.add(double_value=1.5)
    space.planes[0].event_metadata[1].stats.add(bytes_value=b"\xff")
    space.planes[0].event_metadata[1].child_id.extend([1, -1])
    return {
        "step_stats": [rare.SerializeToString(), queue.step_stats.SerializeToString()],
        "device_attributes": [(data.DATA / "devices/device_0.pb").read_bytes()],
        "model": [(data.DATA / "tfdata/sequential/model_20.pb").read_bytes()],
        "xspace": [space.SerializeToString(deterministic=True)],
    }


def fuzz(seed, keep_going):
    """Return how many inputs were tried and how many refused. Accepted inputs are mutated further."""
    dice, corpus = random.Random(seed), seeds()
    tried = refused = 0
    while keep_going(tried):
        family = dice.choice(list(corpus))
        known = corpus[family]
        batch = [mutate(dice.choice(known[:2] if dice.random() < 0.5 else known), dice) for _ in range(8)]
        with mock.patch.object(limits, "COUNT_ROWS_FIRST_FROM_BYTES", dice.choice([0, len(batch[0]), 2**20])):
            refused += assert_decoders_agree(FAMILIES[family].plan, batch)
            for message in batch if isinstance(FAMILIES[family], StreamedFamily) else ():
                assert_pieces_agree(FAMILIES[family], message, dice.choice([1, 50, 1000]))
        tried += len(batch)
        if len(batch[0]) > 20 and not fallback.decode(FAMILIES[family].plan, batch[:1]).refusals:
            corpus[family] = [*known[:2], *known[2:][-200:], batch[0]]
    return tried, refused


if __name__ == "__main__":
    deadline = time.monotonic() + float(sys.argv[1])
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else int(time.time())
    print(f"seed {seed}, decoder {native._decoder.__file__}", flush=True)
    print("{:,} inputs, {:,} refused, no difference".format(*fuzz(seed, lambda _: time.monotonic() < deadline)))
