"""The views of large profiles run in other ways, and give the same rows."""

import pytest

import exporter
from exporter.lake.root import Lake
from exporter.sql import slices, tuning
from exporter.sql.snapshot import Snapshot
from tests.support import data
from tests.support.lakes import rows

VIEWS = ["ops", "top_ops", "step_summary", "step_breakdown", "step_causes", "programs", "kernels", "recording_problems"]


def rounded(snapshot, view):
    """Threads add floats up in any order."""
    columns = [f"{n}::FLOAT" if kind == "DOUBLE" else f'"{n}"' for n, kind, *_ in rows(snapshot, f"DESCRIBE {view}")]
    return rows(snapshot, f"SELECT count(*), sum(hash({', '.join(columns)})) FROM {view}")


def assert_same_if_large(lake, monkeypatch):
    found = []
    for many_rows in (10**12, 0):
        monkeypatch.setattr(tuning, "MANY_ROWS", many_rows)
        snapshot = Snapshot(Lake(lake))
        found.append({view: rounded(snapshot, view) for view in VIEWS})
    assert found[0] == found[1] and found[0]["top_ops"][0][0] > 100


@pytest.mark.slow
def test_on_recorded_and_written_profiles(cases_lake, monkeypatch):
    assert_same_if_large(cases_lake, monkeypatch)


def test_on_third_party_profiles(public_traces, public_export, monkeypatch):
    assert_same_if_large(public_export["lake"], monkeypatch)


def test_causes_are_the_same_in_slices(lake, monkeypatch):
    exporter.export(data.PROFILES / "jax_faults", lake)
    wanted = rounded(Snapshot(Lake(lake)), "step_causes"), rounded(Snapshot(Lake(lake)), "between_steps")
    monkeypatch.setattr(tuning, "MANY_ROWS", 0)
    snapshot = Snapshot(Lake(lake))
    monkeypatch.setattr(slices, "CLAIMS_AT_ONCE", rows(snapshot, "SELECT count(*) // 4 FROM _cause_claims")[0][0])
    snapshot.materialize(["_device_steps", "_causes"])
    assert rows(snapshot, "SELECT count(*) > 16 FROM _sliced") == [(True,)]
    assert (rounded(snapshot, "step_causes"), rounded(snapshot, "between_steps")) == wanted


def test_a_query_that_needs_more_than_the_bound_is_asked_again_without_it(lake, monkeypatch):
    exporter.export(data.PROFILES / "jax_clean", lake)
    monkeypatch.setattr(tuning, "MANY_ROWS", 0)
    monkeypatch.setattr(tuning, "enough_bytes", lambda *_: 20 * 2**20)
    snapshot, limit = Snapshot(Lake(lake)), "SELECT current_setting('memory_limit')"
    snapshot.bound_memory()
    assert rows(snapshot, limit) == [("20.0 MiB",)]
    assert rows(snapshot, "SELECT len(list(range)) FROM range(10_000_000)") == [(10_000_000,)]
    assert rows(snapshot, limit) != [("20.0 MiB",)]
