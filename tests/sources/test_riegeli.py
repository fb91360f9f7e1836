"""Continuous profiles: the framing, the joining of records, and files that are cut, damaged or still growing."""

import gzip
import io
import pickle
import random
import re

import pytest

import exporter
from exporter.base import limits, spool
from exporter.families import flatten_large
from exporter.families.xspace.joining import Joiner, renumber
from exporter.protobuf import wire
from exporter.sources import riegeli as framing
from exporter.sources.cursor import Cursor
from exporter.sources.riegeli import highway
from tests.fuzz import readers
from tests.support import data
from tests.support.lakes import content, rows
from tests.support.riegeli import BLOCK, RiegeliWriter, riegeli

NAME = "host.xplane.riegeli"
RECORDED = (data.DATA / "riegeli/chunks" / NAME).read_bytes()


def records_of(saved):
    return [bytes(record) for _, record in framing.records(Cursor(io.BufferedReader(io.BytesIO(saved)), 0))]


def stretch(step, timestamp_ns=10**18):
    """One step of 10 us whose op takes 3, with ids that differ from those of the step before."""
    events = [("train", 0, 10_000, {"step_num": step}), (f"op{step % 2}:MatMul", 1000, 3000, {})]
    space = data.profile({"/host:CPU": {"main": events[:: 1 if step % 2 else -1]}}, host=None)
    space.planes[0].lines[0].timestamp_ns = timestamp_ns + step * 20_000
    return space


def ops(lake):
    return rows(lake, "SELECT step, op_name, (start_ns - 1000000000000000000)::INT, duration_ns FROM ops ORDER BY ALL")


def ops_of(steps):
    return [(step, f"op{step % 2}", step * 20_000 + 1000, 3000) for step in steps]


@pytest.mark.parametrize("way", ["whole", "in pieces", "without C"])
@pytest.mark.quick_cases(1)
def test_the_recording_gives_what_its_merged_form_does(way, lake, monkeypatch):
    exporter.export(data.DATA / "riegeli/merged", lake)
    if way == "in pieces":
        for module, name in ((flatten_large, "LARGE_BYTES"), (flatten_large, "PIECE_BYTES"), (renumber, "RUN_BYTES")):
            monkeypatch.setattr(module, name, 20_000)
        monkeypatch.setattr(spool, "_IN_MEMORY_BYTES", 1)
    if way == "without C":
        monkeypatch.setenv("STEPLAKE_DECODER", "python")
        for module in (highway, renumber):
            monkeypatch.setattr(module, "_IS_COMPILED", False)
    assert exporter.export(data.DATA / "riegeli/chunks", lake)["problems"] == []
    for view, count, numbering in (
        ("ops", 1280, ", source_row"),
        ("step_summary", 8, ""),
        ("step_causes", 16, ""),
        ("event_self_times", 11_058, ", event_id"),
    ):
        sql = f"SELECT * EXCLUDE (run, trace_id{numbering}) FROM {view} WHERE run = '{{}}' ORDER BY ALL"
        chunks, merged = (rows(lake, sql.format(run)) for run in ("chunks", "merged"))
        assert (len(chunks), chunks) == (count, merged)


def test_the_test_writer_frames_as_xla_does():
    assert riegeli([])[:64] == RECORDED[:64]


@pytest.mark.parametrize("codec", [None, "brotli", "zstd", "snappy"])
def test_every_compression(codec, logs, lake):
    writer = RiegeliWriter(file := io.BytesIO())
    writer.chunk(b"m", b"about")
    writer.add(*(stretch(step).SerializeToString() for step in range(3)), b"", codec=codec)
    writer.chunk(b"p", bytes(100))
    exporter.export(data.write(logs / f"{NAME}.gz", gzip.compress(file.getvalue())), lake)
    assert (ops(lake), rows(lake, "SELECT host FROM xplane_spaces")) == (ops_of(range(3)), [("host",)])


def test_a_chunk_may_end_anywhere_in_a_block():
    for size in range(BLOCK - 160, BLOCK - 100):
        records = [b"a" * size, b"b", b"c" * 2 * BLOCK]
        assert records_of(riegeli(records)) == records


def test_records_in_any_order_count_from_the_earliest(logs, lake):
    exporter.export(data.write(logs / NAME, riegeli(map(stretch, [2, 0, 3, 1]))), lake)
    assert ops(lake) == ops_of(range(4))
    assert rows(lake, "SELECT min(offset_ps), count(DISTINCT line_timestamp_ns) FROM xplane_events") == [(0, 1)]


def test_a_line_on_another_clock_stays_apart(logs):
    found = content(data.write(logs / NAME, riegeli([stretch(0), stretch(1, timestamp_ns=0)])))
    assert sorted(line["timestamp_ns"] for line in found["xplane_lines"]) == [20_000, 10**18]


def test_metadata_is_merged_by_content_and_referring_ids_follow():
    joiner = Joiner()
    for program, ids in ((7, (1, 2, 3)), (8, (3, 1, 2)), (7, (2, 3, 1))):
        (number, stat, text), space = ids, data.XSpace(hostnames=["vm"])
        plane = space.planes.add(name="/device:TPU:0", stat_metadata={stat: {"name": "p"}, text: {"name": "word"}})
        plane.event_metadata[number].name = "fusion"
        plane.event_metadata[number].stats.add(metadata_id=stat, int64_value=program)
        plane.stats.add(metadata_id=stat, int64_value=program + number)
        plane.lines.add(id=1, events=[{"metadata_id": number, "stats": [{"metadata_id": stat, "ref_value": text}]}])
        plane.lines[0].events.add(metadata_id=4)
        joiner.add(memoryview(space.SerializeToString()))
    space = data.XSpace.FromString(bytes(pickle.loads(pickle.dumps(joiner.finish()))))
    ((line,),), (plane,) = (plane.lines for plane in space.planes), space.planes
    named, unnamed = line.events[::2], line.events[1::2]
    assert [plane.event_metadata[event.metadata_id].stats[0].int64_value for event in named] == [7, 8, 7]
    assert {plane.stat_metadata[event.stats[0].ref_value].name for event in named} == {"word"}
    assert not any(event.metadata_id in plane.event_metadata for event in unnamed)
    assert (len(plane.event_metadata), [s.int64_value for s in plane.stats], space.hostnames) == (2, [8], ["vm"])


TWO, FOUR = (riegeli(map(stretch, range(count))) for count in (2, 4))


@pytest.mark.parametrize(
    ("saved", "status", "cause"),
    [
        (FOUR[: len(TWO) + 10], "incomplete", "is incomplete"),
        (FOUR[: len(TWO) + 60], "incomplete", "is incomplete"),
        (TWO + FOUR[len(TWO) :].replace(b"op0", b"op9"), "failed", "bad checksum"),
        (TWO + b"\1" + FOUR[len(TWO) + 1 :], "failed", "header .* bad checksum"),
        (TWO + bytes(500), "failed", "type is unknown"),
        (riegeli([stretch(0), stretch(1), stretch(2).SerializeToString() + b"\x0a\x7f"]), "failed", "record 3"),
    ],
    ids=["cut header", "cut data", "flipped data", "flipped header", "zeroed", "bad record"],
)
@pytest.mark.quick_cases(1)
def test_a_fault_keeps_what_came_before_until_the_whole_arrives(saved, status, cause, logs, lake):
    data.write(logs / NAME, saved)
    (problem,) = exporter.export(logs, lake)["problems"]
    assert (problem["status"], ops(lake)) == (status, ops_of(range(2)))
    assert re.search(cause, problem["message"]) and f"byte {len(TWO):,}" in problem["message"]
    assert rows(lake, "SELECT problem FROM recording_problems") == [("cut_short",)]
    data.write(logs / NAME, TWO)
    assert exporter.export(logs, lake)["traces"] == 1 and rows(lake, "FROM recording_problems") == []
    data.write(logs / NAME, FOUR)
    assert exporter.export(logs, lake)["traces"] == 1
    assert (ops(lake), rows(lake, "SELECT count(*) FROM traces")) == (ops_of(range(4)), [(1,)])
    data.write(logs / NAME, riegeli(map(stretch, range(3))))
    assert exporter.export(logs, lake)["duplicates"] == 1
    assert ops(lake) == ops_of(range(4)) and exporter.verify(lake)["ok"]


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_cut_copy_beside_the_whole_is_a_repeat(order, logs, lake):
    for folder, saved in zip(order, (TWO, FOUR), strict=True):
        data.write(logs / "plugins/profile" / folder / NAME, saved)
    summary = exporter.export(logs, lake)
    assert (summary["traces"], summary["duplicates"], summary["rows"]["xplane_events"]) == (1, 1, 8)
    assert ops(lake) == ops_of(range(4))


def test_repair_restores_its_files(logs, lake):
    exporter.export(data.write(logs / NAME, FOUR), lake)
    next(lake.glob("xplane_events/**/*.parquet")).unlink()
    assert exporter.repair(lake)["ok"] and ops(lake) == ops_of(range(4))


def test_limits(logs, lake, monkeypatch):
    writer = RiegeliWriter(file := io.BytesIO())
    writer.chunk(b"r", b"z", 1, 2**30)
    (problem,) = exporter.export(data.write(logs / NAME, file.getvalue()), lake)["problems"]
    assert "claims 1,073,741,824 bytes, past the limit" in problem["message"]
    monkeypatch.setattr(limits, "JOINED_RECORDS", 3)
    (problem,) = exporter.export(data.write(logs / NAME, FOUR), lake)["problems"]
    assert "record 4" in problem["message"] and ops(lake) == ops_of(range(3))


@pytest.mark.parametrize(
    "plane", [b"\x1a\x00" * 200_000, b"\x32\x00" * 2000, wire.wrap(4, wire.wrap(2, b"\x2a\x00" * 2000))], ids=len
)
def test_too_many_lines_or_entries(plane, logs, lake, monkeypatch):
    monkeypatch.setattr(limits, "JOINED_ENTRIES", 1000 if len(plane) < 10_000 else 10**6)
    (problem,) = exporter.export(data.write(logs / NAME, riegeli([wire.wrap(1, plane)], "zstd")), lake)["problems"]
    assert "past the limit" in problem["message"]


def test_other_riegeli_files_are_skipped(logs, lake):
    data.write(logs / "examples.riegeli", riegeli([b"\x0a\x01a"]))
    summary = exporter.export(logs, lake)
    assert (summary["problems"], summary["sources"]["skipped"]) == ([], 1)


def test_the_hashes_agree_at_every_length():
    for size in range(130):
        sample = random.Random(size).randbytes(size)
        assert highway.highway_hash(sample) == highway.hash_in_python(sample)


@pytest.mark.parametrize(("attempt", "count"), [(readers.try_riegeli, 100), (readers.try_fallbacks, 2000)])
@pytest.mark.quick_cases(1)
def test_fuzzing(attempt, count):
    tried, read = readers.fuzz(attempt, 1, lambda tried: tried < count)
    assert 0.05 * tried < read < 0.95 * tried
