"""Every way of saving the same messages gives the same rows."""

import gzip
import json

import pytest
from google.protobuf import json_format, text_format

import exporter
from exporter.base.zstd import zstd
from exporter.protobuf.pool import message_class
from tests.support import data
from tests.support.lakes import cli, content, rows

RUNS = [data.RunMetadata.FromString(blob) for blob in data.cnn_steps().values()][:3]
STATS = [run.step_stats for run in RUNS]
SAMPLES = {
    "run_metadata": RUNS,
    "step_stats": STATS,
    "device_attributes": [
        message_class("DeviceAttributes").FromString((data.DATA / f"devices/device_{i}.pb").read_bytes())
        for i in (0, 1)
    ],
    "model": [
        message_class("data.model.ModelProto").FromString((data.DATA / f"tfdata/parallel/model_{i}.pb").read_bytes())
        for i in (20, 40)
    ],
    "xspace": [data.profile({"/host:CPU": {"main": [("a:B", at, 5, {"x": "y"})]}}) for at in (1, 2)],
    "node_exec_stats": list(STATS[0].dev_stats[0].node_stats)[5:8],
    "memory_stats": [
        message_class("MemoryStats")(temp_memory_size=n, persistent_tensor_alloc_ids=[n]) for n in (7, 300)
    ],
}
SAMPLES["model_node"] = [SAMPLES["model"][0].nodes[i] for i in (2, 5)]
LARGE = ("run_metadata", "step_stats")
LONE = ("node_exec_stats", "memory_stats", "model_node")


def binary(message):
    return message.SerializeToString()


def text(message):
    return text_format.MessageToString(message)


def json_line(message):
    return json.dumps(json_format.MessageToDict(message)) + "\n"


SINGLE = {
    "binary": binary,
    "text": lambda m: text(m).encode(),
    "one-line text": lambda m: text_format.MessageToString(m, as_one_line=True).encode(),
    "commented text": lambda m: b"# proto-message: x {\n\n" + text(m).encode(),
    "BOM and CRLF": lambda m: text(m).replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 text": lambda m: text(m).replace("\n", "\r\n").encode("utf-16"),
    "JSON": lambda m: json_format.MessageToJson(m).encode(),
    "JSON with proto names": lambda m: json_format.MessageToJson(m, preserving_proto_field_name=True).encode(),
    "quoted JSON": lambda m: json.dumps(json_format.MessageToJson(m)).encode(),
    "UTF-16 JSON": lambda m: json_format.MessageToJson(m).encode("utf-16"),
}
STREAMS = {
    "TFRecord": lambda ms: data.tfrecord(*map(binary, ms)),
    "delimited": lambda ms: data.delimited(*map(binary, ms)),
    "JSON Lines": lambda ms: "".join(map(json_line, ms)).encode(),
    "JSON Lines with BOM and CRLF": lambda ms: "\n".join(map(json_line, ms)).replace("\n", "\r\n").encode("utf-8-sig"),
    "big-endian UTF-16 JSON Lines": lambda ms: ("\ufeff" + "".join(map(json_line, ms))).encode("utf-16-be"),
    "UTF-16 JSON Lines": lambda ms: "".join(map(json_line, ms)).encode("utf-16"),
}
CODECS = [bytes, gzip.compress, zstd.compress]


@pytest.mark.parametrize("kind", [pytest.param(kind, marks=[pytest.mark.slow] * (kind in LARGE)) for kind in SAMPLES])
@pytest.mark.parametrize("form", [*SINGLE, *STREAMS])
def test_every_form_of_every_kind(kind, form, tmp_path):
    samples = SAMPLES[kind]
    for step, message in enumerate(samples):
        data.write(tmp_path / f"plain/{step}", binary(message))
    wanted = content(tmp_path / "plain", kind=kind)
    assert len(wanted["traces"]) == len(samples)
    for number, codec in enumerate(CODECS):
        files = [SINGLE[form](m) for m in samples] if form in SINGLE else [STREAMS[form](samples)]
        for step, blob in enumerate(files):
            data.write(tmp_path / f"form{number}/{step}", codec(blob))
        assert content(tmp_path / f"form{number}", kind=kind if kind in LONE else None) == wanted


def test_one_step_saved_several_ways_is_one_trace(logs, lake):
    for number, form in enumerate(SINGLE.values()):
        data.write(logs / f"run{number}_step_10", form(RUNS[0]))
        data.write(logs / f"stats{number}_step_10", form(STATS[0]))
    data.write(logs / data.EVENTS, data.event(10, binary(RUNS[0])))
    summary = exporter.export(logs, lake)
    assert (summary["traces"], summary["duplicates"]) == (1, 2 * len(SINGLE))


def test_standard_input(lake):
    for _ in range(2):
        cli("export", "-", lake, "--run", "piped", input=gzip.compress(STREAMS["delimited"](RUNS)))
    assert rows(lake, "SELECT run, step, source FROM traces ORDER BY step") == [
        ("piped", n, "<stdin>") for n in range(3)
    ]
    assert "--run" in cli("export", "-", lake, input=b"", status=2).stderr


@pytest.mark.parametrize(
    "saved",
    [
        'dev_stats { node_stats { node_name: "host_temp_memory_size" memory_stats { host_temp_memory_size: 3 } } }',
        '{"devStats": [{"nodeStats": [{"nodeName": "host_temp_memory_size", '
        '"memoryStats": {"hostTempMemorySize": 3}}]}]}',
    ],
)
def test_old_field_names(saved, logs):
    (row,) = content(data.write(logs / "old", saved))["node_execs"]
    assert (row["node_name"], row["temp_memory_size"]) == ("host_temp_memory_size", 3)


def test_json_lines_that_end_in_carriage_returns(logs):
    saved = "".join(map(json_line, STATS)).replace("\n", "\r")
    assert len(content(data.write(logs / "steps.jsonl", saved))["traces"]) == len(STATS)


def test_graphs_in_a_text_are_passed_over(logs):
    graphs = 'partition_graphs { node { name: "}" attr { key: "{" } } }\ncost_graph: < x: 1 >\nfunction_graphs: []\n'
    assert content(data.write(logs / "a", graphs + text(RUNS[0]) + graphs)) == content(
        data.write(logs / "b", binary(RUNS[0]))
    )


def test_a_lone_nested_node(logs):
    nested = message_class("data.model.NestedModel").FromString((data.DATA / "tfdata_tf25/model.pb").read_bytes())
    found = content(data.write(logs / "node", binary(nested.output)), kind="ModelProto.Node")
    assert [row["inputs"] for row in found["tfdata_nodes"]] == [[2], [3], [4], [5], [6], []]


def test_run_metadata_in_a_summary():
    (trace,) = content(data.DATA / "tf2/summary_run_metadata", leave_out=())["traces"]
    assert (trace["step"], trace["step_origin"], trace["tag"]) == (7, "event", "step7")
