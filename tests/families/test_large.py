"""A profile that is decoded in pieces gives the rows and the id that it gives whole, wherever the cuts fall and
however many threads work on it."""

import os
import subprocess
from collections import Counter
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.families import flatten_large as large
from exporter.families.flatten import flatten
from exporter.families.message import Message
from exporter.timings import tables
from tests.support import data, strategies
from tests.support.busy_profiles import busy_profile
from tests.support.lakes import every_row, script

PUBLIC = os.environ.get("STEPLAKE_PUBLIC_TRACES")
RECORDED = sorted(path for folder in (data.DATA, data.PROFILES) for path in folder.rglob("*.xplane.pb"))


def rows(flat):
    found = Counter()
    for part in chain([flat.tables], *flat.pieces):
        for name, table in part.items():
            plain = [c.cast(c.type.value_type) if pa.types.is_dictionary(c.type) else c for c in table.columns]
            found.update((name, repr(row)) for row in zip(*(column.to_pylist() for column in plain), strict=True))
    return found


def check(payload, piece_bytes, threads=2):
    message = Message("xspace", payload, "vm.xplane.pb", 0)
    whole = flatten("run", [message], ())
    wanted = rows(whole)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(large, "PIECE_BYTES", piece_bytes)
        patch.setattr(tables, "_ROWS_AT_ONCE", max(1, piece_bytes // 50))
        cut = large.flatten_large("run", message, (), threads)
        found = rows(cut)
    assert (cut.trace_ids, cut.refusals, cut.warnings) == (whole.trace_ids, whole.refusals, whole.warnings)
    assert (sorted(found - wanted)[:3], sorted(wanted - found)[:3]) == ([], [])


@pytest.mark.slow
@settings(max_examples=40)
@given(strategies.messages("profiler.XSpace"), st.integers(1, 200), st.integers(1, 5))
def test_any_message(space, piece_bytes, threads):
    check(space.SerializeToString(), piece_bytes, threads)


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("seed", range(int(os.environ.get("STEPLAKE_PROFILES", 60))))
def test_long_runs_of_like_events(seed):
    check(busy_profile(seed).SerializeToString(), 5000 + 997 * (seed % 23), threads=1 + seed % 4)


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


@pytest.mark.parametrize("damage", [b"\x2a\x09ok", b"\x00\x02ok"])
def test_a_fault_in_a_late_piece_is_refused_with_its_place(damage):
    events = [("op", n, 1, {"note": "ok" if n == 900 else "no"}) for n in range(1000)]
    payload = data.profile({"/host:CPU": {"main": events}}).SerializeToString().replace(b"\x2a\x02ok", damage)
    assert flatten("run", [Message("xspace", payload, "vm.xplane.pb", 0)], ()).refusals
    check(payload, 1000)


@pytest.mark.slow
def test_the_loops_give_the_same_rows_in_python(tmp_path):
    sources = [data.DATA / name for name in ("profile_cases", "xplane_jax", "xplane_tf", "cases")]
    for seed in range(3):
        sources.append(data.write(tmp_path / f"busy/{seed}.xplane.pb", busy_profile(seed).SerializeToString()))
    for loops in ("c", "python"):
        command = [script("export-to-parquet"), *sources, tmp_path / loops, "--run=all"]
        subprocess.run(command, env={**os.environ, "STEPLAKE_LOOPS": loops}, capture_output=True, check=True)
    assert every_row(tmp_path / "python") == every_row(tmp_path / "c")
