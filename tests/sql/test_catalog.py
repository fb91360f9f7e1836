"""What holds for every view, and views.sql."""

import json
import re
import shutil
import subprocess

import duckdb
import pytest

import exporter
from exporter.lake.root import Lake
from exporter.sql import catalog
from exporter.sql.references import relations_in
from exporter.sql.snapshot import Snapshot
from tests.support import data
from tests.support.installs import Install
from tests.support.lakes import cli, rows, script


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
        assert result.columns == list(columns) and (name == "regressions" or result.fetchall() == [])
        assert headings["Row"]
        assert name == "regressions" or all(comments[name, column] == doc for column, doc in columns.items())


@pytest.mark.parametrize("view", catalog.views().values(), ids=catalog.views())
def test_a_header_names_what_its_view_uses(view):
    db = duckdb.connect()
    select = re.split(r"(?i)\bAS(?: TABLE)?\s", view.statement, maxsplit=1)[1]
    macros = {name for name, other in catalog.views().items() if other.is_macro and f"{name}(" in select}
    used = sorted(set(relations_in(db, select)) - {"range", "unnest", "_labels"} | macros)
    assert sorted(view.uses) == used, f"the header should say `-- Uses: {', '.join(used)}`"


def test_what_a_family_feeds_has_the_documented_columns(logs, lake):
    exporter.export(logs, lake)
    snapshot = Snapshot(Lake(lake))

    def columns(name):
        return {(column, kind) for column, kind, *_ in rows(snapshot, f"DESCRIBE {name}")}

    for view in catalog.views().values():
        if view.feeds:
            documented = {(name, kind.sql) for name, kind in catalog.staged_columns()[view.feeds].items()}
            assert columns(view.name) <= documented, view.name


@pytest.mark.parametrize(("uses", "cause"), [(("b",), "use each other"), (("opz",), "did you mean ops")])
def test_a_wrong_header_is_named(uses, cause):
    more = {"a": catalog.View("a", "time", "", uses), "b": catalog.View("b", "time", "", ("a",))}
    with pytest.raises(exporter.SteplakeError, match=cause):
        catalog.with_dependencies(["a"], catalog.views() | more)


def shell(lake, sql, *before, cwd=None):
    commands = [*before, f".read '{lake}/views.sql'", sql]
    return subprocess.run(
        [script("duckdb"), "-json", "-bail"], input="\n".join(commands), cwd=cwd, capture_output=True, text=True
    )


@pytest.mark.slow
def test_a_stock_shell_gets_every_table_and_view_of_a_moved_lake(recorded_lake, tmp_path):
    moved = shutil.copytree(recorded_lake, tmp_path / "run=7" / "moved [1]")
    exporter.export(data.DATA / "tf115_queue/events", moved, run="cnn")
    cli("compact", moved, "--run", "cnn")
    cli("drop", moved, "--run", "rnn")
    committed = next(moved.glob("node_execs/run_key=cluster-*/*/*/*"))
    shutil.copy(committed, committed.with_name("part-000009-0123456789ab-1.parquet"))
    queries = [f"SELECT count(*) AS n FROM {relation(name)};" for name in catalog.public_names()]
    snapshot = Snapshot(Lake(moved))
    wanted = [rows(snapshot, sql)[0][0] for sql in queries]
    assert [json.loads(line)[0]["n"] for line in shell(moved, "\n".join(queries), cwd=moved).stdout.split()] == wanted
    sql = queries[-1]
    assert json.loads(shell(moved, sql, f"SET VARIABLE lake = '{moved}/';").stdout) == [{"n": wanted[-1]}]
    assert "SET VARIABLE lake" in shell(moved, sql, cwd=tmp_path).stderr


@pytest.mark.slow
def test_the_oldest_duckdb_that_is_promised_runs_views_sql(lake, tmp_path):
    (oldest,) = re.findall(r'"duckdb>=([\d.]+)"', (data.ROOT / "pyproject.toml").read_text())
    exporter.export([data.EXAMPLES, data.PROFILES / "jax_faults"], lake, labels={"a": "b"})
    queries = [f"SELECT count(*) FROM {relation(name)}" for name in catalog.public_names()]
    code = (
        "import duckdb, sys; duckdb.execute('SET enable_progress_bar = false');"
        "duckdb.execute(f\"SET VARIABLE lake = '{sys.argv[1]}'\");"
        "duckdb.execute(open(sys.argv[1] + '/views.sql').read());"
        "print(duckdb.__version__, *(duckdb.sql(sql).fetchone()[0] for sql in sys.argv[2:]))"
    )
    version, *counts = Install(f"duckdb=={oldest}", tmp_path / "site").python("-c", code, lake, *queries).split()
    snapshot = Snapshot(Lake(lake))
    assert (version, counts) == (f"{oldest}.0", [str(rows(snapshot, sql)[0][0]) for sql in queries])


@pytest.mark.slow
def test_a_stock_shell_opens_an_empty_lake_and_refuses_a_gap(logs, lake):
    exporter.export(logs, lake)
    assert json.loads(shell(lake, "SELECT count(*) AS n FROM top_ops;", cwd=lake).stdout) == [{"n": 0}]
    for step in (1, 2):
        exporter.export(data.write(logs / f"step_{step}.pb", data.small_step(step)), lake)
    for path in lake.glob("_log/*/00000001*.json"):
        path.unlink()
    assert "the log is not whole" in shell(lake, "FROM top_ops;", cwd=lake).stderr


def test_a_views_file_of_the_users_own_is_left_alone(logs, lake):
    mine = data.write(lake / "views.sql", "CREATE VIEW mine AS SELECT 1;")
    summary = exporter.export(data.write(logs / "step_1.pb", data.small_step(1)), lake)
    assert (summary["traces"], "left alone" in summary["warnings"][0]) == (1, True)
    with pytest.warns(UserWarning, match="left alone"):
        exporter.Writer(lake, "other")
    assert exporter.compact(lake)["warnings"] == summary["warnings"]
    assert mine.read_text() == "CREATE VIEW mine AS SELECT 1;"

    mine.write_text("-- Every table and view of this steplake lake, as an earlier release wrote them")
    assert exporter.compact(lake)["warnings"] == []
    assert "VIEW top_ops" in mine.read_text()


def test_a_parquet_file_of_the_users_own_is_left_alone(logs, lake):
    lake.mkdir()
    duckdb.sql(f"COPY (SELECT 'mine' AS run) TO '{lake}/_empty.parquet'")
    assert "rename it" in cli("export", logs, lake, status=2).stderr
    assert duckdb.sql(f"FROM '{lake}/_empty.parquet'").fetchall() == [("mine",)]


@pytest.mark.slow
def test_regressions_do_not_depend_on_how_the_ops_are_batched(recorded_lake):
    db, sql = exporter.connect(recorded_lake), f"FROM {relation('regressions')} ORDER BY ALL"
    in_one_batch, macro = db.sql(sql).fetchall(), catalog.views()["_matched_ops"].statement
    assert "greatest(650000," in macro and in_one_batch
    db.execute(macro.replace("greatest(650000,", "greatest(1,"))
    assert db.sql(sql).fetchall() == in_one_batch


def test_sql_found_in_a_lake_is_never_run(lake_of, lake):
    lake_of(data.small_step(1))
    (lake / "views.sql").write_text("CREATE OR REPLACE VIEW ops AS SELECT 'planted' AS op_name;")
    assert rows(lake, "SELECT op_name FROM ops") == [("op1",)]


@pytest.mark.parametrize(
    "source",
    [data.events_folder("cnn"), data.DATA / "xplane_tf", data.DATA / "xplane_jax", data.DATA / "profile_cases"],
)
@pytest.mark.slow
def test_a_step_filter_changes_no_row_of_that_step(source, lake):
    exporter.export(source, lake)
    whole = exporter.connect(lake)
    views = [name for name in catalog.public_names() if "step" in catalog.describe(name)[1]]
    steps = whole.sql(
        "SELECT run, median(step)::BIGINT FROM step_summary WHERE step IS NOT NULL GROUP BY run"
    ).fetchall()
    assert steps and "step_causes" in views
    for run, step in steps:
        narrowed = exporter.connect(lake, run=run, step=step)
        for view in views:
            sql = f"FROM {view} WHERE run = $1 AND step = $2 ORDER BY ALL"
            assert narrowed.execute(sql, [run, step]).fetchall() == whole.execute(sql, [run, step]).fetchall(), view
            assert narrowed.execute(f"FROM {view} WHERE step <> $1 LIMIT 1", [step]).fetchall() == [], view
