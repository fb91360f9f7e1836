"""A profile that is decoded in pieces gives the rows and the id that it gives whole, wherever the cuts fall."""

import os
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest
from exporter.families.xspace.large import expand
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.families import flatten_large as large
from exporter.families.flatten import flatten
from exporter.families.message import Message
from tests.support import data, strategies
from tests.support.busy_profiles import busy_profile

PUBLIC = os.environ.get("STEPLAKE_PUBLIC_TRACES")
RECORDED = sorted(path for folder in (data.DATA, data.PROFILES) for path in folder.rglob("*.xplane.pb"))


def rows(flat):
    found = Counter()
    for tables in (flat.tables, *(piece() for piece in flat.pieces)):
        for name, table in tables.items():
            plain = [c.cast(c.type.value_type) if pa.types.is_dictionary(c.type) else c for c in table.columns]
            found.update((name, repr(row)) for row in zip(*(column.to_pylist() for column in plain), strict=True))
    return found


def check(payload, *piece_sizes):
    message = Message("xspace", payload, "vm.xplane.pb", 0)
    whole = flatten("run", [message], ())
    wanted = rows(whole)
    for size in piece_sizes:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(large, "PIECE_BYTES", size)
            cut = large.flatten_large("run", message, (), threads=1)
        assert (cut.trace_ids, cut.refusals, cut.warnings) == (whole.trace_ids, whole.refusals, whole.warnings)
        found = rows(cut)
        assert (sorted(found - wanted)[:3], sorted(wanted - found)[:3]) == ([], [])


@settings(max_examples=40)
@given(strategies.messages("profiler.XSpace"), st.integers(1, 200))
def test_any_message(space, piece_bytes):
    check(space.SerializeToString(), piece_bytes)


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("seed", range(int(os.environ.get("STEPLAKE_PROFILES", 60))))
def test_long_runs_of_like_events(seed):
    check(busy_profile(seed).SerializeToString(), 5000 + 997 * (seed % 23))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("path", RECORDED[::4], ids=lambda path: str(path.relative_to(data.ROOT)))
def test_recorded_profiles(path):
    check(path.read_bytes(), path.stat().st_size // 7)


@pytest.mark.slow
@pytest.mark.skipif(not PUBLIC, reason="needs STEPLAKE_PUBLIC_TRACES")
def test_profiles_from_gpus_and_tpus():
    paths = sorted(Path(PUBLIC).rglob("*.xplane.pb"))
    assert paths
    for path in paths:
        check(path.read_bytes(), path.stat().st_size // 7)


@pytest.mark.parametrize("shape", ["tpu", "host", "gpu"])
def test_the_rules_see_only_a_few_events_of_each_step(shape, monkeypatch):
    sizes, expansion = [], expand.Expansion.__init__
    monkeypatch.setattr(
        expand.Expansion, "__init__", lambda *given: (sizes.append(len(given[1])), expansion(*given))[1]
    )
    steps = [("train", n * 10**5, 10**5, {"step_num": n}) for n in range(3)]
    starts = range(10, 3 * 10**5, 100)
    calls = [(f"$a.py:{n} f", at + 5 * n, 90 - 10 * n, {}) for at in starts for n in range(2)]
    launches = [("cuLaunchKernel", at, 50, {"correlation_id": at}) for at in starts]
    planes = {
        "tpu": {"/device:TPU:0": {"Steps": steps, "XLA Ops": [(f"%op.{at}", at, 50, {}) for at in starts]}},
        "host": {"/host:CPU": {"main": steps + calls}},
        "gpu": {"/device:GPU:0": {"Stream #1": launches}, "/host:CPU": {"main": steps + launches}},
    }
    check(data.profile(planes[shape]).SerializeToString(), 40_000)
    assert 3 < sizes[0] < 100


@pytest.mark.parametrize("damage", [b"\x2a\x09ok", b"\x00\x02ok"])
def test_a_fault_in_a_late_piece_is_refused_with_its_place(damage):
    events = [("op", n, 1, {"note": "ok" if n == 900 else "no"}) for n in range(1000)]
    payload = data.profile({"/host:CPU": {"main": events}}).SerializeToString().replace(b"\x2a\x02ok", damage)
    assert flatten("run", [Message("xspace", payload, "vm.xplane.pb", 0)], ()).refusals
    check(payload, 1000)
