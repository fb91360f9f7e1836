"""A file with one message that is exported while half written, and again when whole, gives one trace."""

import gzip
import itertools
import os

import pytest
from google.protobuf import text_format

import exporter
from exporter.families import flatten_large
from exporter.protobuf import wire
from exporter.protobuf.pool import message_class
from tests.support import data
from tests.support.lakes import as_read, content, globbed, rows

CLOCK = itertools.count(1)


def profile(length=5):
    planes = {f"/device:GPU:{n}": {"Stream #1": [("kernel", 0, length, {"correlation_id": n})]} for n in range(3)}
    return data.profile(planes)


def binary(message):
    """Return all before the last but one top-level field that holds a message, and the whole."""
    whole = message.SerializeToString()
    first_two = itertools.islice(wire.fields(memoryview(whole)), 2)
    return b"".join(wire.wrap(*field) for field in first_two), whole


def text(message):
    whole = text_format.MessageToString(message).encode()
    return whole[: whole.index(b"\n}\n") + 3], whole


STEP = data.stats({f"/cpu:{n}": [data.node("a", 0, 5)] for n in range(3)})
MODEL = message_class("data.model.ModelProto")(nodes={n: {"id": n, "name": "Map"} for n in (1, 2, 3)}, output=1)
DEVICE = b'name: "/device:GPU:0"\ndevice_type: "GPU"\n'
FILES = {
    "vm.xplane.pb": binary(profile()),
    "vm.xplane.pbtxt": text(profile()),
    "vm.xplane.pb.gz": tuple(map(gzip.compress, binary(profile()))),
    "step_1.pb": binary(STEP),
    "step_1.pbtxt": text(STEP),
    "model_1.pb": binary(MODEL),
    "devices.txt": (DEVICE, DEVICE + b"memory_limit: 5\n"),
}


def export(path, saved, lake):
    os.utime(data.write(path, saved), (next(CLOCK),) * 2)
    return exporter.export(path.parent, lake)


def assert_holds_only(path, lake):
    counts = exporter.status(lake)["runs"][0]["rows"]
    assert as_read(counts) == {name: len(found) for name, found in content(path).items()}
    exporter.export(path, lake.with_name("alone"), run="logs")
    for view in ("top_ops", "step_causes"):
        assert rows(lake, view) == rows(lake.with_name("alone"), view)
    assert len(globbed(lake, "traces")) == 1


@pytest.mark.parametrize("name", FILES)
@pytest.mark.quick_cases(1)
def test_the_whole_takes_the_place_of_the_half(name, logs, lake):
    half, whole = FILES[name]
    assert export(logs / name, half, lake)["traces"] == 1
    assert "logs: 1 stored trace gave way to a fuller copy" in export(logs / name, whole, lake)["warnings"]
    assert_holds_only(logs / name, lake)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.quick_cases(1)
def test_also_after_a_state_that_did_not_parse(is_large, decoder, logs, lake, monkeypatch):
    if is_large:
        monkeypatch.setattr(flatten_large, "LARGE_BYTES", 1)
    half, whole = FILES["vm.xplane.pb"]
    for saved in (half, whole[: len(half) + 9], b"", whole):
        export(logs / "vm.xplane.pb", saved, lake)
    assert_holds_only(logs / "vm.xplane.pb", lake)


@pytest.mark.parametrize("name", ["vm.xplane.pb", "step_1.pb", "vm.xplane.pbtxt", "devices.txt"])
@pytest.mark.quick_cases(1)
def test_a_file_that_is_being_copied_over_itself_adds_nothing(name, logs, lake):
    half, whole = FILES[name]
    export(logs / name, whole, lake)
    summary = export(logs / name, half, lake)
    assert (summary["ok"], summary["traces"], summary["problems"][0]["status"]) == (True, 0, "incomplete")
    assert export(logs / name, whole, lake)["problems"] == []
    assert_holds_only(logs / name, lake)


def test_a_file_with_other_content_keeps_both_traces(logs, lake):
    for saved in (binary(profile(5))[0], binary(profile(6))[1], binary(profile(7))[0]):
        export(logs / "vm.xplane.pb", saved, lake)
    assert rows(lake, "SELECT duration_ns, count(*) FROM ops GROUP BY 1 ORDER BY 1") == [(5, 2), (6, 3), (7, 2)]


def test_a_download_under_way_is_left_alone(logs, lake):
    assert export(logs / "vm.xplane.pb.part", FILES["vm.xplane.pb"][0], lake)["sources"]["skipped"] == 1
