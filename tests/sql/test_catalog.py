"""What holds for every view, and views.sql."""

import json
import shutil
import subprocess

import pytest
from hypothesis import given, settings

import exporter
from exporter.sql import catalog
from tests.support import data
from tests.support.lakes import cli, rows, script
from tests.support.strategies import messages


def relation(name):
    return name + "('cnn', 'cnn_regressed')" * (name == "regressions")


def test_every_view_works_on_an_empty_lake_and_documents_each_column(logs, lake):
    exporter.export(logs, lake)
    db = exporter.connect(lake)
    comments = {
        (t, c): text for t, c, text in db.sql("SELECT table_name, column_name, comment FROM duckdb_columns").fetchall()
    }
    for name in catalog.public_names():
        headings, columns = catalog.describe(name)
        result = db.sql(f"FROM {relation(name)}")
        assert (result.columns, result.fetchall()) == (list(columns), [])
        assert headings["Row"]
        assert name == "regressions" or all(comments[name, column] == doc for column, doc in columns.items())


def test_time_and_memory_views_survive_absurd_numbers(lake):
    with exporter.Writer(lake, "random") as writer:

        @settings(max_examples=60)
        @given(messages("NodeExecStats"), messages("profiler.XLine"))
        def add(node, line):
            writer.add(data.stats({data.CPU: [node], "/gpu:0/stream:all": [node]}), 1)
            space = data.profile({"/host:CPU": {"main": [("a:Op", 0, 1, {"step_num": 1})]}})
            space.planes[0].lines.append(line)
            writer.add(space)

        add()
    db = exporter.connect(lake)
    for name in ("ops", "step_summary", "top_ops", "step_breakdown", "event_self_times", "critical_path"):
        assert db.sql(f"FROM {name}").fetchall()


def shell(lake, sql, *before, cwd=None):
    commands = [*before, f".read '{lake}/views.sql'", sql]
    return subprocess.run(
        [script("duckdb"), "-json", "-bail"], input="\n".join(commands), cwd=cwd, capture_output=True, text=True
    )


def test_a_stock_shell_gets_every_table_and_view_of_a_moved_lake(recorded_lake, tmp_path):
    moved = shutil.copytree(recorded_lake, tmp_path / "run=7" / "moved [1]")
    exporter.export(data.DATA / "tf115_queue/events", moved, run="cnn")
    cli("compact", moved, "--run", "cnn")
    cli("drop", moved, "--run", "rnn")
    committed = next(moved.glob("node_execs/run_key=cluster-*/*/*/*"))
    shutil.copy(committed, committed.with_name("part-000009-0123456789ab-1.parquet"))
    sql = (
        "SELECT "
        + ", ".join(f"(SELECT count(*) FROM {relation(name)}) AS {name}" for name in catalog.public_names())
        + ";"
    )
    (wanted,) = rows(moved, sql)
    for result in (shell(moved, sql, cwd=moved), shell(moved, sql, f"SET VARIABLE lake = '{moved}/';")):
        assert tuple(json.loads(result.stdout)[0].values()) == wanted
    assert "SET VARIABLE lake" in shell(moved, sql, cwd=tmp_path).stderr


def test_a_stock_shell_opens_an_empty_lake_and_refuses_a_gap(logs, lake):
    exporter.export(logs, lake)
    assert json.loads(shell(lake, "SELECT count(*) AS n FROM top_ops;", cwd=lake).stdout) == [{"n": 0}]
    for step in (1, 2):
        exporter.export(data.write(logs / f"step_{step}.pb", data.small_step(step)), lake)
    next(lake.glob("_log/*/00000001.json")).unlink()
    assert "gap" in shell(lake, "FROM top_ops;", cwd=lake).stderr


def test_sql_found_in_a_lake_is_never_run(lake_of, lake):
    lake_of(data.small_step(1))
    (lake / "views.sql").write_text("CREATE OR REPLACE VIEW ops AS SELECT 'planted' AS op_name;")
    assert rows(lake, "SELECT op_name FROM ops") == [("op1",)]


@pytest.mark.parametrize(("run", "step"), [("cnn", 20), ("xplane_tf", 101)])
def test_filters_give_the_same_rows_as_where(run, step, recorded_lake, recorded):
    sql = f"SELECT * FROM step_breakdown WHERE run = '{run}' AND step = {step}"
    assert (
        exporter.connect(recorded_lake, run=run, step=step).sql("FROM step_breakdown").fetchall()
        == rows(recorded, sql)
        != []
    )
