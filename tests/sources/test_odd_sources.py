"""Sources that were once passed over or refused."""

import json
import os
import struct
import subprocess
import threading
import zlib

import pytest

import exporter
from exporter.base import limits
from exporter.base.zstd import zstd
from exporter.families import flatten_large
from exporter.protobuf import wire
from exporter.sources.framing import masked_crc
from tests.support import data
from tests.support.lakes import log_copies, rows, script, steps_in


def test_zlib_records_whole_cut_and_joined(logs, lake):
    packer = zlib.compressobj()
    flushed = packer.compress(data.small_events([1, 2])) + packer.flush(zlib.Z_SYNC_FLUSH)
    data.write(logs / "records", flushed)
    assert [problem["status"] for problem in exporter.export(logs, lake)["problems"]] == ["incomplete"]
    assert steps_in(lake) == [1, 2]
    data.write(logs / "records", flushed + packer.flush() + zlib.compress(data.small_events(range(3, 900)), 1))
    assert exporter.export(logs, lake)["problems"] == []
    assert steps_in(lake) == list(range(1, 900))


@pytest.mark.parametrize("size", [0x9C78, 0x088B1F])
def test_a_length_that_looks_like_a_magic_number(size, logs, lake):
    record = data.small_step(1)
    record += wire.wrap(15, bytes(size - len(record) - 4))
    assert len(record) == size
    assert exporter.export(data.write(logs / "records", data.tfrecord(record)), lake)["traces"] == 1


def test_records_with_checksums_may_expand_any_number_of_times(logs, lake):
    graph = data.tfrecord(b"\x09" + bytes(8) + wire.wrap(4, b"graph" * 200_000))
    saved = zstd.compress(b"".join(graph + data.small_events([step]) for step in range(1, 51)))
    assert 50 * len(graph) > max(limits.DECOMPRESSED_FREE_BYTES, limits.DECOMPRESSION_RATIO * len(saved))
    assert exporter.export(data.write(logs / f"{data.EVENTS}.zst", saved), lake)["problems"] == []
    assert steps_in(lake) == list(range(1, 51))


def test_but_one_of_them_may_not(logs, lake):
    size = struct.pack("<Q", 2**30)
    saved = zstd.compress(data.small_events([1]) + size + struct.pack("<I", masked_crc(size)))
    (problem,) = exporter.export(data.write(logs / f"{data.EVENTS}.zst", saved), lake)["problems"]
    assert "past the limit" in problem["message"] and steps_in(lake) == [1]


def test_a_named_pipe(logs, lake):
    os.mkfifo(pipe := logs / "step_7.pb")
    for content, traces in ((data.small_step(7), 1), (data.small_step(7), 0), (data.small_step(8), 1)):
        threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
        assert exporter.export(pipe, lake)["traces"] == traces
    assert rows(lake, "SELECT DISTINCT run, step FROM traces") == [("logs", 7)]


@pytest.mark.slow
def test_a_shells_pipes(logs, lake):
    files = [data.write(logs / name, data.small_step(step)) for step, name in enumerate("ab")]
    command = ["bash", "-c", '"$0" <(cat "$1") <(cat "$2") "${@:3}"', script("export-to-parquet"), *files, lake]
    assert "give --run NAME" in subprocess.run(command, capture_output=True, text=True).stderr
    subprocess.run([*command, "--run", "piped"], check=True)
    assert rows(lake, "SELECT run, step, op_name FROM ops ORDER BY ALL") == [("piped", 0, "op0"), ("piped", 0, "op1")]


@pytest.mark.parametrize("is_large", [False, True])
def test_invalid_text_in_a_profile_is_kept_and_reported(decoder, is_large, logs, lake, monkeypatch):
    if is_large:
        monkeypatch.setattr(flatten_large, "LARGE_BYTES", 1)
    events = [("train", 0, 9, {"step_num": 1}), ("bad!name", 1, 2, {"note": "bad!"}), ("größe", 4, 3, {})]
    saved = data.profile({"/host:CPU": {"main": events}}).SerializeToString().replace(b"bad!", b"bad\xff")
    summary = exporter.export(data.write(logs / "vm.xplane.pb", saved), lake)
    assert summary["ok"] and "not UTF-8, such as bad\ufffd" in summary["warnings"][0]
    assert rows(lake, "SELECT name FROM xplane_events ORDER BY ALL") == [("bad\ufffdname",), ("größe",), ("train",)]
    assert rows(lake, "SELECT problem FROM recording_problems") == [("invalid_text",)]


@pytest.mark.parametrize("names", [[], ["notes.md"], ["unknown.bin"]])
def test_a_source_without_any_input_gets_a_warning_each_time(names, logs, lake):
    (empty := logs / "share").mkdir()
    for name in names:
        data.write(empty / name, "words")
    data.write(logs / "run/step_1.pb", data.small_step(1))
    for _ in range(2):
        summary = exporter.export([empty, logs / "run"], lake)
        (warning,) = summary["warnings"]
        assert summary["ok"] and warning.startswith(f"{empty}: it holds no input")


@pytest.mark.parametrize("status", ["skipped", "failed"])
def test_what_an_older_release_turned_down_is_looked_at_again_once(status, logs, lake):
    data.write(logs / "step_1.pb", data.small_step(1))
    data.write(logs / "step_2.pb", b"\xff\x00 nothing")
    exporter.export(logs, lake)
    ((copy, path),) = log_copies(lake)
    copy.unlink()
    entry = json.loads(path.read_text())
    del entry["entry_crc32"]
    for url, record in entry["sources"].items():
        del record["reader"]
        record["status"] = status if url.endswith("step_1.pb") else record["status"]
    path.write_text(json.dumps(entry))
    summary = exporter.export(logs, lake)
    assert (summary["ok"], summary["sources"]["read"], summary["duplicates"]) == (True, 2, 1)
    assert exporter.export(logs, lake)["sources"]["read"] == 0


@pytest.mark.parametrize("before", ["", "Here is the step:\n\n"])
@pytest.mark.parametrize("inside", ['{"devStats": [{"device": "/cpu:0"}]}', 'dev_stats { device: "/cpu:0" }'])
def test_a_markdown_fence_is_named(before, inside, logs, lake):
    data.write(logs / "pasted.txt", f"{before}```json\n{inside}\n```\n")
    data.write(logs / "notes.txt", "```sh\nls\n```\n")
    (problem,) = exporter.export(logs, lake)["problems"]
    assert f"line {before.count(chr(10)) + 1} opens a Markdown code fence" in problem["message"]
