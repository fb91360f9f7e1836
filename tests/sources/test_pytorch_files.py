"""PyTorch's traces as users save them, and JAX's JSON."""

import gzip
import json
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import exporter
from exporter.base import limits
from exporter.derived import facts
from exporter.families import trace_json
from exporter.families.xspace import from_json
from exporter.tables import declarations
from tests.support import data, kineto
from tests.support.kineto import marker, span
from tests.support.lakes import cli, every_row, rows

(CLEAN,) = (data.DATA / "pytorch/clean").iterdir()
SMALL = kineto.text(marker(1, 0, 100), span("aten::add", 1.5, 2), baseTimeNanoseconds=10**18)
(JAX,) = (data.DATA / "xplane_jax").rglob("*.trace.json.gz")


def test_every_event_and_argument_is_kept(lake):
    exporter.export(CLEAN, lake)
    trace = json.loads(gzip.decompress(CLEAN.read_bytes()), parse_float=str)
    found = rows(
        lake, "SELECT ph, category, name, pid, tid, args, flow_id, start_ns FROM kineto_events ORDER BY event_id"
    )
    for event, (*texts, args, flow_id, start_ns) in zip(trace.pop("traceEvents"), found, strict=True):
        assert texts == [event["ph"], event.get("cat"), event["name"], str(event["pid"]), str(event["tid"])]
        assert (args and json.loads(args, parse_float=str), flow_id and int(flow_id)) == (
            event.get("args"),
            event.get("id"),
        )
        assert start_ns == trace["baseTimeNanoseconds"] + int(event["ts"].replace(".", ""))
    assert json.loads(rows(lake, "SELECT header FROM kineto_traces")[0][0]) == trace


@given(
    st.integers(-(4 * 10**18), 4 * 10**18),
    st.sampled_from(["{}.{:03d}", '"{}.{:03d}"', "{}.{:03d}00001", "{}{:03d}e-3"]),
)
def test_times_are_exact(nanoseconds, form):
    whole, part = divmod(abs(nanoseconds), 1000)
    number = form.format(f"{'-' if nanoseconds < 0 else ''}{whole}", part)
    assert list(trace_json.TraceJson(b"").nanoseconds([number.encode()])) == [nanoseconds]


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress(SMALL.encode()),
        SMALL.replace("\n", "\r\n").encode("utf-8-sig"),
        SMALL.encode("utf-16"),
        json.dumps(json.loads(SMALL), sort_keys=True),
        json.dumps(dict(reversed(json.loads(SMALL).items())), separators=(",", ":")),
    ],
    ids=["gzip", "Windows", "UTF-16", "sorted", "reversed"],
)
def test_however_it_is_saved_it_is_the_same_trace(saved, logs, lake):
    exporter.export(data.write(logs / "first", saved), lake, run="run")
    assert rows(lake, "SELECT start_ns, duration_ns FROM ops") == [(10**18 + 1500, 2000)]
    assert exporter.export(data.write(logs / "again.json", SMALL), lake, run="run")["duplicates"] == 1


def test_the_rows_do_not_depend_on_the_pieces_and_come_again_from_the_facts(tmp_path, monkeypatch):
    exporter.export(CLEAN, tmp_path / "whole")
    monkeypatch.setattr(trace_json, "CHUNK_BYTES", 100_000)
    exporter.export(CLEAN, tmp_path / "pieces")
    wanted = every_row(tmp_path / "whole")
    assert every_row(tmp_path / "pieces") == wanted
    for facts_at_once in (500_000, 1000):
        monkeypatch.setattr(facts, "BATCH_ROWS", facts_at_once)
        monkeypatch.setattr(declarations, "RULE_VERSION", declarations.RULE_VERSION + 1)
        assert exporter.refresh(tmp_path / "pieces")["refreshed"]
        assert every_row(tmp_path / "pieces") == wanted
    assert sum(len(part.tables.get("kineto_events", ())) for part in exporter.read(CLEAN)) == len(
        wanted["kineto_events"]
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("aten::add", 'say "hi" twice', r"line 27 \(byte \d+\).* a quote.*use_python_export"),
        ("aten::add", 'a 5" disk', r"line 27 .*a quote"),
        ("aten::add", r"C:\Users\me", r"line 27 .*backslash"),
        ('"ts": 1.5', '"ts": N/A', r"line 30 .*not valid JSON(?!.*backslash)"),
        ('"ts": 1.5', '"ts": "soon"', "event 2 has a time that cannot be one"),
        ('"ts": 1.5', '"ts": 1e300', "event 2 has a time that cannot be one"),
        ('"aten::add"', "7", "event 2 name"),
        ('"aten::add"', "[" * 200, "nested more than 100"),
        ('"aten::add"', f'"{"a" * 5000}"', "longer than the limit"),
        ("000000\n}", "000000\n}\n{}", "more follows"),
    ],
)
def test_a_fault_is_named_with_its_place(old, new, message, logs, lake, monkeypatch):
    monkeypatch.setattr(limits, "TRACE_EVENT_BYTES", 2000)
    monkeypatch.setattr(trace_json, "CHUNK_BYTES", 1000)
    data.write(logs / "bad.pt.trace.json", SMALL.replace(old, new))
    assert re.search(f"bad.pt.trace.json: .*{message}", cli("export", logs, lake, status=1).stderr)


def test_a_file_that_is_cut_anywhere_loses_nothing_and_is_read_once_it_is_whole(logs, lake):
    exporter.export(CLEAN, lake, run="logs")
    for size in range(60, len(SMALL), 23):
        data.write(logs / f"{size}.pt.trace.json", SMALL[:size])
    summary = exporter.export(logs, lake, run="logs")
    assert [problem["message"][:22] for problem in summary["problems"]] == ["the trace is cut short"] * len(
        [*logs.iterdir()]
    )
    data.write(logs / "60.pt.trace.json", SMALL)
    exporter.export(logs, lake, run="logs")
    assert rows(lake, "SELECT count(*) FROM traces") == [(2,)]


def test_arguments_of_unusual_types_are_taken_for_absent(logs, lake):
    odd = span("aten::mm", 1, 2, Sequence_number="none", Input_Dims=7, Input_type=None, grid="big")
    kineto.write(logs, marker(1, 0, 10), odd, span("aten::add", 4, 1) | {"args": []})
    exporter.export(logs, lake)
    assert rows(lake, "SELECT op_name FROM top_ops") == [("aten::mm",), ("aten::add",)]


OPS = "SELECT step, device, op_name, duration_ns FROM ops WHERE role = 'compute' ORDER BY ALL"


def test_jaxs_json_gives_its_profiles_ops_until_that_arrives(logs, lake, tmp_path):
    exporter.export(JAX.parent, tmp_path / "profile", run="logs")
    shutil.copy(JAX, logs)
    exporter.export(logs, lake)
    assert rows(lake, OPS) == rows(tmp_path / "profile", OPS) != []
    data.write(logs / "plugins/profile/sent later/vm.xplane.pb", JAX.with_name("vm.xplane.pb").read_bytes())
    assert "gave way" in exporter.export(logs, lake)["warnings"][0]
    assert [source[-9:] for (source,) in rows(lake, "SELECT source FROM traces")] == ["xplane.pb"]
    assert rows(lake, OPS) == rows(tmp_path / "profile", OPS)
    assert exporter.export(JAX, tmp_path / "profile", run="logs")["traces"] == 0


def test_jaxs_json_is_read_beside_an_empty_profile_and_says_if_it_was_cut(logs, lake, monkeypatch):
    events = sum(event.get("ph") == "X" for event in json.loads(gzip.decompress(JAX.read_bytes()))["traceEvents"])
    monkeypatch.setattr(from_json, "MOST_EVENTS", events)
    shutil.copy(JAX, logs)
    data.write(logs / "vm.xplane.pb", b"")
    exporter.export(logs, lake)
    assert (
        "keeps only the first" in rows(lake, "SELECT message FROM recording_problems WHERE problem = 'cut_short'")[0][0]
    )


def write_jax_with(logs, change):
    """Write JAX's JSON with one op changed, and return that event's number."""
    trace = json.loads(gzip.decompress(JAX.read_bytes()))
    number, op = next((n, e) for n, e in enumerate(trace["traceEvents"], 1) if "hlo_op" in e.get("args", {}))
    op.update(change)
    data.write(logs / "vm.trace.json", json.dumps(trace))
    return number


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"ts": (2**64 - 5 * 10**17) / 10**6}, "another clock"),
        ({"ts": 9.1 * 10**12}, "another clock"),
        ({"dur": (2**64 - 10**9) / 10**6}, "negative or absurd length"),
        ({"dur": -5}, "negative or absurd length"),
    ],
)
def test_an_impossible_time_in_jaxs_json_is_a_recording_problem(change, said, logs, lake):
    write_jax_with(logs, change)
    exporter.export(logs, lake)
    ((message,),) = rows(lake, "SELECT message FROM recording_problems WHERE problem = 'impossible_time'")
    assert message.count("1 event") == message.count(said) == 1
    events = sum(event.get("ph") == "X" for event in json.loads(gzip.decompress(JAX.read_bytes()))["traceEvents"])
    assert rows(lake, "SELECT count(*) FROM xplane_events") == [(events,)]


@pytest.mark.parametrize("change", [{"ts": None}, {"dur": None}, {"ts": 1.8e15}])
def test_an_event_without_a_time_in_jaxs_json_is_named(change, logs, lake):
    number = write_jax_with(logs, change)
    assert f"vm.trace.json: event {number} has a ts or dur" in cli("export", logs, lake, status=1).stderr
