"""compact, drop, verify and status."""

import json

import duckdb
import pytest

import exporter
from exporter.lake import merges
from exporter.tables import declarations
from tests.support import data
from tests.support.lakes import cli, data_files, globbed, log_copies, steps_in


@pytest.fixture
def grown(logs, lake):
    """A lake with one commit for each of six steps."""
    for step in range(1, 7):
        data.write(logs / data.EVENTS, data.small_events(range(1, step + 1)))
        exporter.export(logs, lake)
    return lake


def report(command, lake, status=0):
    return json.loads(cli(command, lake, "--json", status=status).stdout)


def test_compact_merges_partitions_and_folds_the_log(grown, logs):
    done = report("compact", grown)
    assert (done["files_before"], done["files_after"]) == (42, 7)
    assert [(path.name[:8], path.name[-15:]) for path in grown.glob("_log/*/*")] == [
        ("00000008", "checkpoint.json")
    ] * 2
    assert steps_in(grown) == [row["step"] for row in globbed(grown, "node_execs")] == [1, 2, 3, 4, 5, 6]
    assert exporter.export(logs, grown)["bytes_read"] == 0
    assert report("compact", grown)["log_entries_folded"] == 0


def test_compact_keeps_partitions_within_their_size(grown, monkeypatch):
    monkeypatch.setattr(merges, "PARTITION_ROWS", 9)
    cli("compact", grown, "--grace=0s")
    assert sorted(path.name for path in grown.glob("node_execs/run_key=*/*")) == [
        f"step_from={step}" for step in (1, 3, 5)
    ]


def test_compact_keeps_every_table_as_it_was(lake):
    for source in ("cases/rare_fields.pbtxt", "tf115_queue/events", "tfdata", "xplane_tf", "xplane_jax", "devices"):
        exporter.export(data.DATA / source, lake, run="all", steps_per_partition=1)

    def everything():
        return {name: sorted(map(repr, globbed(lake, name))) for name in declarations.table_names()}

    before, done = everything(), report("compact", lake)
    assert done["files_after"] < done["files_before"]
    assert everything() == before


def test_a_dropped_run_stays_dropped_until_replaced(grown, logs):
    cli("drop", grown, "--run", "logs")
    assert report("status", grown)["dropped"] == ["logs"]
    data.write(logs / "copy_step_3.pb", data.small_step(3))
    assert "--replace" in exporter.export(logs, grown)["warnings"][0]
    assert steps_in(grown) == globbed(grown, "node_execs") == []
    exporter.export(logs, grown, replace=True)
    assert steps_in(grown) == [1, 2, 3, 4, 5, 6]
    assert "did you mean 'logs'" in cli("drop", grown, "--run", "log", status=1).stderr


def test_verify_names_what_is_missing_damaged_and_stray(grown):
    missing, damaged, *_ = sorted(grown.glob("node_execs/**/*.parquet"))
    stray = data.write(damaged.with_name("notes.parquet"), b"mine")
    assert report("verify", grown)["stray"] == [str(stray.relative_to(grown))]
    missing.unlink()
    damaged.write_bytes(damaged.read_bytes().replace(b"PAR1", b"PAR2", 1))
    found = report("verify", grown, status=1)
    assert (found["missing"], found["damaged"]) == (
        [str(missing.relative_to(grown))],
        [str(damaged.relative_to(grown))],
    )
    cli("compact", grown, status=1)
    assert damaged.exists()


def test_files_that_the_lake_did_not_write_are_never_deleted(grown):
    folder = next(grown.glob("node_execs/*/*/*"))
    others = [folder / "part-000001-mine.parquet", grown / "_staging/notes", next(grown.glob("_log/*")) / "1.json"]
    for path in others:
        data.write(path, b"mine")
    cli("compact", grown)
    cli("drop", grown, "--run", "logs")
    assert all(path.exists() for path in others)


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("{")])
def test_a_damaged_log_is_an_error_and_costs_no_file(damage, grown, logs):
    for path in log_copies(grown)[2]:
        damage(path)
    for command in (["query", grown, "ops"], ["compact", grown], ["export", logs, grown], ["verify", grown]):
        assert "00000003.json" in cli(*command, status=1).output
    assert len(globbed(grown, "node_execs")) == 6
    data.write(logs / "healthy/step_1.pb", data.small_step(1))
    assert exporter.export(logs, grown)["traces"] == 1
    assert [run["run"] for run in report("status", grown, status=1)["runs"]] == ["healthy"]


def test_a_snapshot_gives_its_answer_or_an_error(grown, logs):
    db = exporter.connect(grown)
    exporter.export(data.write(logs / "step_7.pb", data.small_step(7)), grown)
    assert db.cursor().sql("SELECT count(*) FROM ops").fetchall() == [(6,)]
    cli("compact", grown)
    assert db.cursor().sql("SELECT count(duration_ns) FROM ops").fetchall() == [(6,)]
    cli("drop", grown, "--run=logs")
    with pytest.raises(duckdb.IOException, match="connect again"):
        db.sql("SELECT sum(duration_ns) FROM ops").fetchall()


def test_status(grown):
    (run,) = report("status", grown)["runs"]
    assert (run["traces"], run["first_step"], run["last_step"], run["rows"]["node_execs"]) == (6, 1, 6, 6)
    assert run["bytes"] == sum(path.stat().st_size for path in data_files(grown))
