"""Incremental exports, and the ways in which sources change under them."""

import errno
import gzip
import json
import os
import re
import zipfile

import fsspec
import pytest
from google.protobuf.json_format import MessageToDict

import exporter
from exporter.jobs import batches, source_feed
from exporter.lake.commit import Attempt
from exporter.protobuf.pool import message_class
from exporter.sources.reader import Reader
from tests.support import data
from tests.support.lakes import cli, data_files, globbed, log_copies, rows, steps_in


def test_a_second_run_adds_nothing_and_a_grown_file_only_its_new_steps(logs, lake):
    events = [data.event(step, blob) for step, blob in data.cnn_steps().items()]
    path = data.write(logs / data.EVENTS, b"".join(events[:6]) + events[6][:100])
    assert exporter.export(logs, lake)["traces"] == 6
    files = {file: file.stat().st_mtime_ns for file in lake.rglob("*")}
    again = exporter.export(logs, lake)
    assert (again["traces"], again["bytes_read"], again["problems"][0]["status"]) == (0, 0, "incomplete")
    assert {file: file.stat().st_mtime_ns for file in lake.rglob("*")} == files
    path.write_bytes(b"".join(events))
    grown = exporter.export(logs, lake)
    assert (grown["traces"], grown["duplicates"], grown["problems"]) == (2, 0, [])
    assert grown["bytes_read"] < len(events[6] + events[7]) + 400


@pytest.mark.parametrize("rewritten", [[1], [1, 7, 8], [7, 1, 2, 3, 8], [1, 2, 3, 7], []])
def test_a_rewritten_source_doubles_nothing(rewritten, logs, lake):
    path = data.write(logs / data.EVENTS, data.small_events([1, 2, 3, 4]))
    exporter.export(logs, lake)
    path.write_bytes(data.small_events(rewritten))
    os.utime(path, (1, 1))
    assert exporter.export(logs, lake)["ok"]
    assert steps_in(lake) == sorted({1, 2, 3, 4, *rewritten})


def test_a_compressed_stream_that_grows_keeps_its_first_step(logs, lake):
    for count in (1, 2):
        data.write(logs / "trace_50.gz", gzip.compress(data.tfrecord(*map(data.small_step, range(count)))))
        exporter.export(logs, lake)
    assert steps_in(lake) == [1, 50]


@pytest.mark.parametrize("change", [os.unlink, lambda path: data.write(path, data.small_step(1000))])
def test_a_source_that_changes_during_the_run_is_left_for_the_next(change, logs, lake, monkeypatch):
    first, _ = (data.write(logs / f"step_{step}.pb", data.small_step(step)) for step in (1, 2))
    prepare = Reader.prepare
    monkeypatch.setattr(
        Reader, "prepare", lambda self: (self.file.name == first.name and change(first), prepare(self))[1]
    )
    summary = exporter.export(logs, lake)
    assert (summary["ok"], steps_in(lake)) == (True, [2])
    assert "left for the next" in summary["warnings"][0]


def test_a_broken_source_fails_once_and_stays_listed(logs, lake):
    corrupt = data.event(2, data.small_step(2).replace(b"op2", b"op\xff"))
    for status, last in ((1, 3), (0, 3), (0, 4)):
        path = data.write(logs / data.EVENTS, data.small_events([1]) + corrupt + data.small_events(range(3, last + 1)))
        assert "not UTF-8" in cli("export", logs, lake, status=status).stderr
        assert f"failed: {path}" in cli("status", lake).stdout
    path.write_bytes(data.small_events([1, 2, 3, 4]))
    cli("export", logs, lake)
    assert "failed" not in cli("status", lake).stdout
    assert steps_in(lake) == [1, 2, 3, 4]


def test_whether_a_fault_is_new_does_not_depend_on_its_wording(logs, lake):
    damaged = data.small_events([1]) + data.event(2, data.small_step(2))[:-1] + b"?"
    corrupt = [data.event(step, data.small_step(step).replace(b"op", b"o\xff")) for step in (1, 2, 3)]
    growing = [
        (damaged, True),
        (damaged + data.small_events([3]), False),
        (data.small_events([1, 2]) + corrupt[0], True),
        (data.small_events([1, 2]) + corrupt[0] + data.small_events([3]), False),
        (data.small_events([1, 2]) + corrupt[0] + data.small_events([3]) + corrupt[1], True),
    ]
    for content, is_new in growing:
        data.write(logs / data.EVENTS, content)
        assert [problem["new"] for problem in exporter.export(logs, lake)["problems"]] == [is_new]
        for entry in lake.glob("_log/*/*.json"):
            unchecked = re.sub(r',"entry_crc32":\d+', "", entry.read_text())
            entry.write_text(re.sub(r'"(message|refusal)":"[^"]+"', r'"\1":"worded otherwise"', unchecked))


@pytest.mark.parametrize("name", ["steps.jsonl", "step.pbtxt"])
def test_another_fault_in_the_same_place_is_new(name, logs, lake):
    stats = message_class("tensorflow.RunMetadata").FromString(data.small_step(1))
    good, faults = {
        ".jsonl": (json.dumps(MessageToDict(stats)) + "\n", ["{bad\n", '{"stepStats":3}\n']),
        ".pbtxt": (str(stats), ["step_stats: 1\n", "step_stats: 2\n"]),
    }[(logs / name).suffix]
    for fault, ok in ((faults[0], False), (faults[1], False), (faults[1], True)):
        data.write(logs / name, (good + fault).encode())
        assert exporter.export(logs, lake)["ok"] == ok


def test_replace_swaps_all_or_nothing(logs, lake):
    path = data.write(logs / data.EVENTS, data.small_events([1, 2]))
    exporter.export(logs, lake)
    for broken in (data.small_events([5]) + b"\xff" * 40, b""):
        path.write_bytes(broken)
        assert not exporter.export(logs, lake, replace=True)["ok"]
    path.write_bytes(data.small_events([2, 3]))
    assert not exporter.export([logs, logs / "missing"], lake, replace=True)["ok"]
    assert steps_in(lake) == [1, 2]
    assert exporter.export(logs, lake, replace=True)["ok"]
    assert steps_in(lake) == [row["step"] for row in globbed(lake, "node_execs")] == [2, 3]


@pytest.mark.parametrize("workers", [1, 4])
def test_repeats_across_batches_and_commits_are_kept_once(workers, logs, lake, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 2000)
    monkeypatch.setattr(source_feed, "COMMIT_BYTES", 1000)
    data.write(logs / data.EVENTS, data.small_events([*range(1, 8), *range(1, 30), 5]))
    summary = exporter.export(logs, lake, workers=workers)
    assert (summary["traces"], summary["duplicates"]) == (29, 8)
    assert steps_in(lake) == sorted(row["step"] for row in globbed(lake, "node_execs")) == list(range(1, 30))
    assert len(log_copies(lake)) > 1


def test_a_warning_of_many_files_is_one_line(logs, lake):
    for host in range(20):
        space = data.profile({"/host:CPU": {"main": [("op", 1, 1, {})]}}, host=f"h{host}")
        space.errors.append("no room")
        data.write(logs / f"h{host}.xplane.pb", space.SerializeToString())
    (said,) = [warning for warning in exporter.export(logs, lake)["warnings"] if "no room" in warning]
    assert "17" in said


def test_the_ops_of_a_model_are_stored_once_for_all_its_batches(lake, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 2000)
    exporter.export(data.events_folder("cnn"), lake, workers=1)
    assert sorted(row["op_id"] for row in globbed(lake, "op_kinds")) == sorted(
        {row["op_id"] for row in globbed(lake, "op_runs")}
    )


def test_one_step_number_may_hold_several_traces(logs, lake):
    data.write(logs / data.EVENTS, data.event(5, data.small_step(1)) + data.event(5, data.small_step(2)))
    exporter.export(logs, lake)
    assert rows(lake, "SELECT step, wall_ns FROM step_summary") == [(5, 5000), (5, 5000)]


def test_a_dry_run_counts_and_writes_nothing(lake):
    dry = exporter.export(data.EXAMPLES, lake, dry_run=True)
    assert not lake.exists()
    assert dry["rows"] == exporter.export(data.EXAMPLES, lake)["rows"]


@pytest.mark.parametrize("writes_until_full", range(6))
@pytest.mark.quick_cases(1)
def test_a_full_disk_loses_nothing_committed(writes_until_full, logs, lake, monkeypatch):
    path = data.write(logs / data.EVENTS, data.small_events([1]))
    exporter.export(logs, lake)
    path.write_bytes(data.small_events([1, 2]))
    room = iter(range(writes_until_full))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "No space left" in cli("export", logs, lake, status=1).stderr
    assert steps_in(lake) == [1]
    cli("export", logs, lake)
    assert steps_in(lake) == sorted(row["step"] for row in globbed(lake, "node_execs")) == [1, 2]
    assert "0 missing, 0 damaged, 0 stray" in cli("verify", lake).stdout


@pytest.mark.parametrize(
    "source", [data.EXAMPLES / "cnn", data.ROOT / "examples/profiles/jax_clean"], ids=os.path.basename
)
def test_every_file_is_synced_whole_before_its_commit(source, lake, monkeypatch):
    sync, synced = os.fsync, []

    def content(file):
        return os.stat(file).st_ino, os.stat(file).st_size

    monkeypatch.setattr(os, "fsync", lambda file: (sync(file), synced.append(content(file))))
    exporter.export(source, lake, steps_per_partition=1)
    (commit,) = (lake / "_log").rglob("00000001.json")
    files = {content(file) for file in data_files(lake)}
    assert len(files) > 24 and files <= set(synced[: synced.index(content(commit))])


def test_read_yields_each_step_and_device_without_reading_ahead(logs, monkeypatch):
    parts = list(exporter.read(data.EXAMPLES / "cnn"))
    assert [(p.step, p.device) for p in parts] == [(s, d) for s in range(10, 90, 10) for d in (None, "CPU:0", "CPU:1")]
    assert sum(len(part.tables.get("node_execs", ())) for part in parts) == data.expected("cnn")["totals"]["nodes"]

    monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    data.write(logs / "step_1.pb", data.small_step(1))
    data.write(logs / "step_2.pb", data.small_step(2))
    last = data.write(logs / "step_3.pb", data.small_step(3))
    stream = exporter.read(logs)
    assert next(stream).step == 1
    last.unlink()
    with pytest.raises(exporter.SteplakeError, match=r"step_3\.pb"):
        list(stream)


def test_replace_keeps_the_run_if_a_source_is_no_longer_recognised(logs, lake):
    for step in (1, 2):
        path = data.write(logs / f"trace{step}", data.small_step(step))
    exporter.export(logs, lake)
    path.write_bytes(bytes(50))
    assert not exporter.export(logs, lake, replace=True)["ok"]
    assert steps_in(lake) == [1, 2]


def test_a_stream_cut_to_one_record_does_not_take_a_step_from_its_name(logs, lake):
    for count in (3, 1):
        exporter.export(data.write(logs / "worker7.tfrecord", data.tfrecord(*map(data.small_step, range(count)))), lake)
    assert steps_in(lake) == [0, 1, 2]


def test_odd_files_do_not_hide_the_others(logs, lake):
    os.utime(data.write(logs / "step_1.pb", data.small_step(1)), (0, 0))
    data.write(logs / "events.out.tfevents.1.gpu.example.pt", data.small_events([2]))
    (logs / "loop").symlink_to("loop")
    (problem,) = exporter.export(logs, lake)["problems"]
    assert (problem["source"], steps_in(lake)) == (str(logs / "loop"), [1, 2])


def test_a_large_single_message_is_read_from_memory(lake):
    big = data.stats([data.node(f"op{i}", i, 1) for i in range(5000)])
    fsspec.filesystem("memory").pipe_file("/large/step_1.pb", big.SerializeToString())
    assert exporter.export("memory://large", lake)["rows"]["node_execs"] == 5000


def test_archives_with_the_same_inner_path_are_different_folders(tmp_path, lake):
    for step in (1, 2):
        with zipfile.ZipFile(tmp_path / f"{step}.zip", "w") as archive:
            archive.writestr("train/trace.pb", data.small_step(step))
    summary = exporter.export([f"zip://train::{tmp_path}/{step}.zip" for step in (1, 2)], lake)
    assert [(run["run"], run["traces"]) for run in summary["runs"]] == [("2/train", 1), ("train", 1)]


def overlap_once(monkeypatch, other_job):
    """Run another job just before the next commit."""
    commit = Attempt.commit

    def late_commit(attempt, entry):
        monkeypatch.setattr(Attempt, "commit", commit)
        other_job()
        return commit(attempt, entry)

    monkeypatch.setattr(Attempt, "commit", late_commit)


def test_overlapping_jobs_do_not_merge_two_folders(tmp_path, lake, monkeypatch):
    first, second = (data.write(tmp_path / f"{n}/train" / data.EVENTS, data.small_events([n])).parent for n in (1, 2))
    overlap_once(monkeypatch, lambda: exporter.export(first, lake))
    assert exporter.export(second, lake)["ok"]
    assert rows(lake, "SELECT run, step FROM ops ORDER BY step") == [("train", 1), ("2/train", 2)]


def test_an_export_leaves_a_live_job_on_another_run_alone(tmp_path, lake, monkeypatch):
    mine, other = (data.write(tmp_path / name / data.EVENTS, data.small_events([1])) for name in ("mine", "other"))
    exporter.export([mine, other], lake)
    overlap_once(monkeypatch, lambda: exporter.export(other, lake))
    exporter.export(mine, lake, replace=True)
    assert log_copies(lake, "mine")[-1][0].name.startswith("00000003")  # the export, the swap and its deletions
