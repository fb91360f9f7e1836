"""The files on disk, as readers without this package see them."""

import json
import shutil

import duckdb
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import exporter
from exporter.jobs import batches
from exporter.lake.data_file import write_tables
from exporter.lake.layout import path_key
from exporter.tables.declarations import table_names
from tests.support import data
from tests.support.lakes import cli, data_files, globbed, rows, steps_in

AWKWARD = [
    "001",
    "1",
    "1e5",
    "2026-01-01",
    "a/b",
    "A/B",
    "run=7/step=3",
    "größe キュー",
    "%2F",
    "..",
    "it's",
    "x" * 400,
    "null",
]


def partitions(lake):
    folders = (lake / "node_execs").glob("*/step_from=*")
    return {int(f.name.partition("=")[2]): sorted(set(pq.read_table(f)["step"].to_pylist())) for f in folders}


@pytest.mark.slow
def test_three_readers_agree_on_awkward_names(lake):
    import polars

    for name in AWKWARD:
        with exporter.Writer(lake, name) as writer:
            writer.add(data.stats({name: [data.node("a", 0, 1)], data.CPU: [data.node("b", 0, 1)]}), 1)
    exporter.export(
        [data.DATA / "cases/rare_fields.pbtxt", data.DATA / "xplane_tf", data.DATA / "tfdata", data.DATA / "devices"],
        lake,
    )
    for table in table_names():
        if not (folder := lake / table).exists():
            continue
        # Before 2.0, DuckDB takes the folder key for text if some rows have no step.
        needs_type = duckdb.__version__.startswith("1.") and any(folder.glob("*/step_from=*"))
        key_type = ", hive_types = {'step_from': BIGINT}" if needs_type else ""
        found = [
            duckdb.sql(f"FROM read_parquet('{folder}/run_key=*/**/*.parquet', hive_partitioning = true{key_type})")
            .to_arrow_table()
            .to_pylist(),
            pyarrow.dataset.dataset(folder, partitioning="hive").to_table().to_pylist(),
            polars.read_parquet(f"{folder}/run_key=*/**/*.parquet", hive_partitioning=True).to_dicts(),
        ]
        by_duckdb, by_arrow, by_polars = (sorted(repr(sorted(row.items())) for row in some) for some in found)
        assert by_duckdb == by_arrow == by_polars, table
    assert {(name, name) for name in AWKWARD} < {(row["run"], row["device"]) for row in globbed(lake, "node_execs")}


@pytest.mark.parametrize(
    ("per_partition", "batch_bytes", "wanted"),
    [
        (None, 2**20, {100: [100, 200, 300, 400, 500]}),
        (None, 1300, {100: [100, 200], 300: [300, 400], 500: [500]}),
        (1, 2**20, {step: [step] for step in range(100, 600, 100)}),
        (3, 1300, {100: [100, 200, 300], 400: [400, 500]}),
    ],
)
def test_steps_per_partition(per_partition, batch_bytes, wanted, logs, lake, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", batch_bytes)
    data.write(logs / data.EVENTS, data.small_events(range(100, 600, 100)))
    exporter.export(logs, lake, steps_per_partition=per_partition)
    assert partitions(lake) == wanted


def test_a_file_holds_one_device_in_step_order(lake):
    exporter.export([data.EXAMPLES / "cnn", data.DATA / "xplane_tf"], lake, steps_per_partition=2)
    for path in [*data_files(lake, "node_*"), *data_files(lake, "xplane_events")]:
        table = pq.ParquetFile(path).read()
        (device,) = table["device"].unique().to_pylist()
        assert path.parent.name == f"device_key={path_key(device)}"
        assert table["step"].equals(table["step"].sort())
        assert len(table["step"].unique()) <= 2


@pytest.mark.parametrize("place", ["run=7/step=3", "a[1]*?", "it's"])
def test_a_lake_reads_the_same_wherever_it_is(place, tmp_path):
    exporter.export(data.write(tmp_path / "logs" / data.EVENTS, data.small_events([1])), tmp_path / place)
    assert rows(tmp_path / place, "SELECT run, step FROM ops") == [("logs", 1)]
    shutil.rmtree(tmp_path / place / "op_runs")
    assert "steplake repair" in cli("query", tmp_path / place, "ops", status=1).stderr


def test_a_newer_format_is_refused(logs, lake):
    data.write(lake / "_lake.json", json.dumps({"format_version": 4}))
    for command in (["export", logs, lake], ["query", lake, "ops"], ["compact", lake], ["status", lake]):
        assert "upgrade steplake" in cli(*command, status=1).stderr


@pytest.mark.parametrize("older_step", [1, 2])
def test_a_column_added_later_is_null_in_older_files(older_step, logs, lake, monkeypatch):
    def as_an_older_release(storage, pattern, tables, *more):
        older = {name: t.select([c for c in t.column_names if c != "node_name"]) for name, t in tables.items()}
        return write_tables(storage, pattern, older, *more)

    for step in (1, 2):
        with monkeypatch.context() as patch:
            if step == older_step:
                patch.setattr("exporter.jobs.task.write_tables", as_an_older_release)
            exporter.export(data.write(logs / f"step_{step}.pb", data.small_step(step)), lake)
    wanted = [(None if step == older_step else f"op{step}",) for step in (1, 2)]
    assert rows(lake, "SELECT node_name FROM node_execs ORDER BY step") == wanted
    cli("compact", lake)
    assert rows(lake, "SELECT node_name FROM node_execs ORDER BY step") == wanted


def test_a_lake_of_format_1_still_opens_whole(lake):
    shutil.copytree(data.DATA / "lake_v1", lake)
    wanted = json.loads((data.DATA / "lake_v1.json").read_text())
    assert json.loads(cli("verify", lake, "--json").stdout)["stray"] == []
    db = exporter.connect(lake)
    assert {table: db.sql(f"SELECT count(*) FROM {table}").fetchall()[0][0] for table in wanted} == wanted
    assert db.sql("SELECT op_name FROM top_ops WHERE run = 'queue' LIMIT 1").fetchall() == [("wait",)]
    assert exporter.export(data.DATA / "tf115_queue/events", lake, run="queue")["duplicates"] == 3
    cli("compact", lake)
    assert len(steps_in(lake)) == wanted["node_execs"]


def test_a_lake_of_format_2_still_opens_whole(lake):
    shutil.copytree(data.DATA / "lake_v2", lake)
    wanted = json.loads((data.DATA / "lake_v2.json").read_text())
    assert json.loads(cli("verify", lake, "--json").stdout)["stray"] == []
    for _ in ("as it was written", "after upkeep"):
        counts = " UNION ALL ".join(f"SELECT '{table}', count(*) FROM {table}" for table in wanted)
        assert dict(rows(lake, counts)) == wanted
        assert rows(lake, "SELECT run, labels, steps FROM runs ORDER BY run") == [
            ("hook", {}, 2),
            ("jax", {"commit": "4f2a9c1"}, 5),
        ]
        cli("compact", lake)
    assert exporter.export(data.DATA / "timelines/hook", lake, run="hook")["duplicates"] == 2


def test_a_table_without_step_folders_keeps_the_rows_of_every_step(lake):
    summary = exporter.export(data.DATA / "planted/jax_async", lake, steps_per_partition=1)
    assert rows(lake, "SELECT count(*), count(DISTINCT step) FROM xplane_host_spans") == [
        (summary["rows"]["xplane_host_spans"], 16)
    ]
