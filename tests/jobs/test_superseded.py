"""A step that a run has both as a proto and as a timeline is stored once, as the proto."""

import itertools

import pytest

import exporter
from exporter.jobs import superseded
from tests.support import data
from tests.support.lakes import as_read, content, data_files, globbed, log_copies, rows
from tests.support.timelines import proto, small_step, timeline

FILES = {
    "step_1.pb": proto(small_step(1)),
    "a_timeline_77.json": timeline(small_step(1)),
    "merged.json": timeline(*map(small_step, range(3))),
}


def stored(lake):
    """For each trace its start, its ops, and whether it has memory."""
    sql = f"""
        SELECT min(all_start_micros) - {data.EPOCH_MICROS}, count(*), trace_id IN (SELECT trace_id FROM node_memory)
        FROM node_execs GROUP BY trace_id ORDER BY ALL"""
    return rows(lake, sql)


ONCE = [(0, 6, False), (100, 6, True), (200, 6, False)]


@pytest.mark.parametrize("order", list(itertools.permutations(FILES)), ids="-".join)
@pytest.mark.quick_cases(1)
def test_whichever_arrives_first(order, logs, lake):
    for name in order:
        data.write(logs / name, FILES[name])
        assert exporter.export(logs, lake)["ok"]
    assert stored(lake) == ONCE
    assert [len(globbed(lake, table)) for table in ("traces", "timelines", "device_stats")] == [3, 2, 6]
    for name in order:
        data.write(logs / name, FILES[name]).rename(logs / f"again_9_{name}" if "json" in name else logs / name)
    assert exporter.export(logs, lake)["traces"] == 0
    assert exporter.compact(lake)["ok"] and exporter.verify(lake)["ok"] and stored(lake) == ONCE


def test_together_the_summary_counts_what_is_stored(logs, lake):
    for name, saved in FILES.items():
        data.write(logs / name, saved)
    for options in ({"dry_run": True}, {}, {"replace": True}):
        summary = exporter.export(logs, lake, **options)
        assert (summary["traces"], summary["duplicates"], summary["traces_removed"]) == (3, 2, 0)
        assert (summary["rows"]["node_execs"], summary["runs"][0]["steps"]) == (18, 3)
    assert summary["rows"] == exporter.status(lake)["runs"][0]["rows"] and stored(lake) == ONCE
    assert summary["files_written"] == len(data_files(lake))
    assert {name: len(found) for name, found in content(logs).items()} == as_read(summary["rows"])


def test_a_writers_proto_takes_its_place_but_another_runs_does_not(logs, lake, lake_of):
    for run in ("run", "other"):
        exporter.export(data.write(logs / "t.json", FILES["a_timeline_77.json"]), lake, run=run)
    lake_of(FILES["step_1.pb"])
    assert rows(lake, "SELECT run FROM timelines") == [("other",)]


def test_a_timeline_with_a_step_number_takes_the_place_of_a_merged_one(logs, lake):
    for name in ("merged.json", "a_timeline_77.json"):
        summary = exporter.export(data.write(logs / name, FILES[name]), lake)
    assert rows(lake, "SELECT step FROM traces ORDER BY step") == [(0,), (2,), (77,)]
    assert "logs: 1 stored trace gave way to a fuller copy" in summary["warnings"]


def test_ops_that_were_moved_to_their_kernels_are_the_same_step(logs, lake):
    step = small_step(0) | {"/device:GPU:0/stream:all": [("mm", 50, 9)]}
    data.write(logs / "step_1.pb", proto(step))
    data.write(logs / "t.json", timeline(step | {data.GPU: [("_SOURCE", 0, 4), ("mm", 50, 9), ("relu", 10, 4)]}))
    assert exporter.export(logs, lake)["duplicates"] == 1


def test_a_compaction_in_between_is_a_lost_race(logs, lake, monkeypatch):
    for number in (0, 1):
        exporter.export(data.write(logs / f"t{number}.json", timeline(small_step(number))), lake)
    real = superseded.stored_copies

    def after_compacting(*arguments):
        monkeypatch.setattr(superseded, "stored_copies", real)
        assert exporter.compact(lake)["ok"]
        return real(*arguments)

    monkeypatch.setattr(superseded, "stored_copies", after_compacting)
    assert exporter.export(data.write(logs / "step_1.pb", FILES["step_1.pb"]), lake)["traces"] == 1
    assert stored(lake) == ONCE[:2] and len(globbed(lake, "node_execs")) == 12


def test_a_damaged_file_stops_only_its_run(logs, lake):
    exporter.export(data.write(logs / "a/t.json", FILES["merged.json"]), lake)
    next(lake.glob("node_execs/**/*.parquet")).write_bytes(b"damaged")
    for run in "ab":
        data.write(logs / run / "step_1.pb", FILES["step_1.pb"])
    summary = exporter.export(logs, lake)
    assert [run["run"] for run in summary["runs"]] == ["b"] and "steplake repair" in summary["problems"][0]["message"]
    assert exporter.repair(lake)["ok"] and exporter.export(logs, lake)["ok"]
    assert stored(lake) == sorted([*ONCE, ONCE[1]])


def test_a_lost_entry_does_not_bring_the_timeline_back(logs, lake):
    for name in ("merged.json", "step_1.pb"):
        exporter.export(data.write(logs / name, FILES[name]), lake)
    for path in log_copies(lake)[-1]:
        path.unlink()
    assert exporter.repair(lake)["ok"] and exporter.export(logs, lake)["ok"]
    assert stored(lake) == ONCE
