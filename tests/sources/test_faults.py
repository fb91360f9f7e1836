"""Damaged, unfinished and foreign files."""

import gzip
import json
import random
import re
import resource
import subprocess
from itertools import accumulate

import pytest

import exporter
from exporter.base.zstd import zstd
from exporter.protobuf import wire
from exporter.sources.discover import discover
from exporter.sources.file import HEAD_BYTES
from exporter.sources.reader import Reader
from tests.fuzz.mutate import mutate
from tests.support import data
from tests.support.lakes import content, script, steps_in

RECORDS = [data.small_step(step) for step in range(4)]
JSON_LINE = b'{"devStats": [{"device": "/cpu:0", "nodeStats": [{"nodeName": "a"}]}]}\n'


def read(path):
    (folder,) = discover(path, None, None)
    reader = Reader(folder.files[0], None, None).prepare()
    return sum(map(len, reader.messages())), reader.record()


def only_problem(source, lake, **options):
    (problem,) = exporter.export(source, lake, **options)["problems"]
    return problem["status"], problem["message"]


@pytest.mark.parametrize(
    "pieces",
    [
        [data.event(1, r) for r in RECORDS],
        [*map(data.tfrecord, RECORDS)],
        [*map(data.delimited, RECORDS)],
        [JSON_LINE] * 4,
    ],
    ids=["events", "tfrecord", "delimited", "json lines"],
)
def test_cutting_a_stream_anywhere_keeps_the_whole_records(pieces, logs):
    whole, ends = b"".join(pieces), list(accumulate(map(len, pieces)))
    for cut in range(ends[0], len(whole)):
        count, record = read(data.write(logs / "stream", whole[:cut]))
        kept = [end for end in ends if end <= cut + (pieces[0] == JSON_LINE)]  # a line is whole without its newline
        assert count == len(kept)
        if cut > kept[-1]:
            assert record.status == "incomplete"
            assert f"byte {kept[-1]} is incomplete" in record.message


def test_damaging_an_event_file_anywhere_keeps_the_records_before(logs):
    pieces = [data.event(1, record) for record in RECORDS]
    whole, starts = b"".join(pieces), [0, *accumulate(map(len, pieces))]
    for at in range(len(whole)):
        count, record = read(data.write(logs / data.EVENTS, whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :]))
        assert (count, record.status) == (sum(start <= at for start in starts) - 1, "failed")
        assert f"at byte {starts[count]} has a bad checksum" in record.message


@pytest.mark.parametrize("codec", [gzip, zstd])
def test_a_compressed_stream_that_is_cut_keeps_whole_records(codec, logs):
    first, second = (codec.compress(data.tfrecord(*half)) for half in (RECORDS[:2], RECORDS[2:]))
    count, record = read(data.write(logs / "stream", first + second[:15]))
    assert (count, record.status) == (2, "incomplete")


def test_records_without_checksums_are_not_trusted_past_a_bad_gzip_checksum(logs):
    damaged = gzip.compress(data.delimited(*RECORDS), 0).replace(b"op1", b"op7")
    count, record = read(data.write(logs / "stream.gz", damaged))
    assert (count, record.status) == (0, "failed")


@pytest.mark.parametrize(
    ("name", "saved", "cause"),
    [
        ("a.pb", data.cnn_steps()[10][:5000], "cut short"),
        ("a.pb", data.cnn_steps()[10].replace(b"conv2", b"conv\xff"), "not UTF-8"),
        ("a.pb", RECORDS[0] + RECORDS[1], "glued together"),
        ("run_metadata.pb", b"\xff\x00 nothing", "--kind"),
        ("host.xplane.riegeli", b"\x83\x00\x70", "not what its name says"),
        ("a.txt", 'dev_stats {\n node_stats {\n  node_nam: "a" } }', "line 3, column 3"),
        ("a.txt", "step_stats {\n dev_stats {", "cut short"),
        ("a.txt", 'dev_stats { device: "größe" }'.encode("cp1252"), "byte 23 is not valid utf-8"),
        ("a.json", '{"devStats": [\n{"device": }]}', "line 2, column 12"),
        ("a.json", '{"devStats": [{"nodeStat": []}]}', "nodeStat"),
        ("a.json", '{"devStats": [], "devStats": []}', "same key twice"),
        ("a.json", '{"stepStats": {"\\ud800": 1}}', ""),
        ("step_1.pb", bytes(500), "--kind"),
    ],
)
def test_a_promised_input_that_fails_is_an_error_even_in_a_folder(name, saved, cause, logs, lake):
    data.write(logs / name, saved)
    data.write(logs / "step_9.pb", RECORDS[0])
    status, message = only_problem(logs, lake)
    assert (status, steps_in(lake)) == ("failed", [9])
    assert cause in message


@pytest.mark.parametrize(
    ("name", "saved", "what"),
    [
        ("graph.pb", (data.DATA / "cnn/graph.pb").read_bytes() * 50, "a graph"),
        ("graph.pbtxt", 'node {\n name: "x"\n op: "Const"\n}\n' * 30_000, "a graph"),
        ("step_stats_timeline.json", json.dumps({"traceEvents": [{"name": "x"}] * 60_000}), "Chrome trace"),
        ("model.ckpt.data-00000-of-00001", b"\x01\x02" * 500_000, "checkpoint"),
        ("host.overview_page.pb", b"\x07" * 1_000_000, "derived from a profile"),
        ("config.json", json.dumps({"name": "x", "output": "y", "lr": [1] * 300_000}), "no message"),
        (
            "node.pb",
            data.stats([data.node("a", 0, 1)]).dev_stats[0].node_stats[0].SerializeToString(),
            "--kind node_exec_stats",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_other_files_are_skipped_unread_in_a_folder_and_named_when_given(name, saved, what, logs, lake):
    path = data.write(logs / name, saved)
    summary = exporter.export(logs, lake)
    assert (summary["ok"], summary["sources"]["skipped"]) == (True, 1)
    assert summary["bytes_read"] <= HEAD_BYTES
    status, message = only_problem(path, lake)
    assert status == "failed"
    assert what in message


def test_a_wrong_kind_is_refused(logs, lake):
    path = data.write(logs / "a.pb", RECORDS[0])
    assert only_problem(path, lake, kind="xspace") == ("failed", "it holds RunMetadata, but --kind says XSpace")
    assert exporter.export(path, lake)["traces"] == 1


@pytest.mark.parametrize("source", ["tf2/trace_graph", "tf2/context_function.pb"])
def test_records_without_timings_are_explained(source, lake):
    summary = exporter.export(data.DATA / source, lake)
    assert summary["ok"]
    assert "none holds timings" in summary["problems"][0]["message"]
    assert "FULL_TRACE" in summary["warnings"][0]
    assert not exporter.export(data.DATA / source, lake, strict=True)["ok"]


def test_printed_lists(logs):
    printed = (data.DATA / "devices/printed.txt").read_text()
    pasted = [
        f"I log [line]\n{printed.strip()}more] log",
        "".join(f"# {line}\r\n" for line in printed.splitlines()),
        printed.replace("\n, ", ",\n "),
    ]
    for number, saved in enumerate(pasted):
        assert content(data.write(logs / f"{number}.txt", saved)) == content(data.DATA / "devices/printed.txt")
    count, record = read(data.write(logs / "cut.txt", printed[:-30]))
    assert (count, record.status) == (1, "incomplete")
    listed = content(data.DATA / "devices/session_list_devices.txt")["devices"]
    assert [(d["device"], d["incarnation"]) for d in listed] == [
        ("CPU:0", 2**64 - 1523882828278414201),
        ("CPU:1", 2**64 - 3871952393612929705),
    ]


@pytest.mark.slow
def test_fuzzed_files_give_rows_or_a_message_and_never_crash(logs):
    files = [
        "devices/printed.txt",
        "devices/session_list_devices.txt",
        "devices/devices.delimited",
        "cases/rare_fields.pbtxt",
    ]
    seeds = [(data.DATA / name).read_bytes() for name in (*files, "tfdata_tf25/model.pb", "tfdata_tf25/model.pbtxt")]
    seeds += [data.small_events([1, 2]), JSON_LINE * 2, json.dumps(JSON_LINE.decode()).encode(), RECORDS[0]]
    seeds += [gzip.compress(data.delimited(*RECORDS), mtime=0), zstd.compress(data.tfrecord(*RECORDS))]
    dice, outcomes = random.Random(3), set()
    for _ in range(4000):
        saved = mutate(dice.choice(seeds), dice)
        count, record = read(data.write(logs / "fuzzed", data.tfrecord(saved) if dice.random() < 0.1 else saved))
        assert record.message or (record.status == "ok" and count), saved
        outcomes.add(record.status)
    assert outcomes == {"ok", "incomplete", "no_timings", "failed"}


def nested_model(depth):
    node = b""
    for number in range(depth):
        node = b"\x08" + wire.varint(number + 1) + wire.wrap(2, b"Map") + (wire.wrap(14, node) if node else b"")
    return wire.wrap(1, node)


BOMBS = {
    "expands more than": lambda: zstd.compress(b"dev_stats {" + b" " * 2**24) + zstd.compress(b" " * 2**24) * 500,
    "rows, the limit": lambda: gzip.compress(wire.wrap(1, wire.wrap(1, b"/cpu:0") + b"\x12\x00" * 30_000_000), 1),
    "limit of 2 GiB": lambda: data.delimited(RECORDS[0]) + wire.varint(2**32) + b"x",
    "line 1: nested more than": lambda: b"output { id: 1 autotune: true " + b"inputs {" * 100_000,
    "nested more than 100": lambda: b'{"devStats":' + b"[" * 100_000,
    "JSON objects": lambda: b'{"devStats":[' + b"{}," * 20_000_000 + b"{}]}",
    "empty or repeated records": lambda: data.delimited(RECORDS[0]) + bytes(20_000_000),
    "nested too deeply": lambda: nested_model(2000),
}


@pytest.mark.parametrize("cause", BOMBS)
@pytest.mark.slow
def test_input_past_a_limit_is_refused_under_a_cap(cause, logs, lake):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    command = [script("export-to-parquet"), data.write(logs / "bomb", BOMBS[cause]()), lake]
    result = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True)
    assert result.returncode == 1
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_public_files(public_export, public_traces):
    problems = {p["source"].split("/")[-2]: p for p in public_export["problems"]}
    assert [run for run, problem in problems.items() if problem["status"] == "failed"] == ["xplane-damaged"]
    assert "823,432 is incomplete" in problems["events-truncated"]["message"]
    assert "202 records" in problems["events-truncated"]["message"]
    assert "cut short" in problems["devices"]["message"]
    for folder in public_traces.glob("events-*-empty"):
        assert "none holds timings" in problems[folder.name]["message"]
    assert any(re.match("gpu-no-kernels: .*a GPU trace has no kernels", said) for said in public_export["warnings"])
    assert {"run": "gpu-alexnet", "traces": 1, "steps": 1} in public_export["runs"]
    for path in (public_traces / "devices").iterdir():
        devices = content(path)["devices"]
        assert len(devices) == {"rocm-two-gpus-2022": 3, "xla-ipython-log-glued": 4}.get(path.stem, 2)
        assert all(str(device["incarnation"]) in path.read_text() for device in devices)
    assert "tfprof" in read(public_traces / "other-tfprof-profile/profile_0")[1].message
