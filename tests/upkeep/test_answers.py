"""Stored answers equal computed ones, and are never stale."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import duckdb
import pytest

import exporter
from exporter.lake.layout import STORED_VIEWS
from exporter.lake.root import Lake
from exporter.sql import catalog, stored
from exporter.sql.snapshot import Snapshot
from exporter.upkeep import answers
from tests.support import data
from tests.support.lakes import cli, contents, rows

PUBLIC = [name for name in STORED_VIEWS if not name.startswith("_")] + ["runs", "between_steps"]
STEPS = "SELECT run, step FROM step_summary"


def with_answers(lake):
    return [run["run"] for run in exporter.status(lake)["runs"] if run["has_stored_answers"]]


def every_answer(lake):
    """Types and rows. Only a public view has an order, and threads add floats up in any order."""
    snapshot, found = Snapshot(Lake(lake)), {}
    for name in {*STORED_VIEWS, *PUBLIC}:
        listed = [
            tuple(float(f"{value:.11g}") if isinstance(value, float) else value for value in row)
            for row in rows(snapshot, f"FROM {name}" + " ORDER BY ALL" * (name not in PUBLIC))
        ]
        found[name] = [column[:2] for column in rows(snapshot, f"DESCRIBE {name}")], listed
    return found


def assert_stored_equal_computed(original, lake):
    shutil.copytree(original, lake)
    computed, runs = every_answer(lake), Lake(lake).run_names()
    assert with_answers(lake) == []
    for run in runs[::4]:  # each by itself, so its rows cannot depend on another's
        assert exporter.refresh(lake, run=run)["refreshed"] == [run]
    assert every_answer(lake) == computed
    assert exporter.refresh(lake)["refreshed"] == [run for run in runs if run not in runs[::4]]
    for folder in lake.iterdir():  # so that nothing can be computed
        if folder.is_dir() and folder.name not in ("answers", "_log"):
            shutil.rmtree(folder)
    assert every_answer(lake) == computed


@pytest.mark.slow
@pytest.mark.parametrize("name", ["recorded_lake", "cases_lake", "history_lake"])
def test_stored_answers_equal_computed_ones(name, request, lake):
    assert_stored_equal_computed(request.getfixturevalue(name), lake)


def test_they_do_on_third_party_traces(public_traces, public_export, lake):
    assert_stored_equal_computed(public_export["lake"], lake)


@pytest.fixture
def two_runs(logs, lake):
    for run in "ab":
        data.write(logs / run / data.EVENTS, data.small_events([1, 2]))
    assert exporter.export(logs, lake, refresh=True)["ok"]
    assert with_answers(lake) == ["a", "b"]
    return lake


def test_none_is_stale_after_an_export_a_label_or_a_drop(two_runs, logs):
    lake, open_meanwhile = two_runs, exporter.connect(two_runs)
    data.write(logs / "a/step_3.pb", data.small_step(3))
    exporter.export(logs, lake)
    assert with_answers(lake) == ["b"]
    assert rows(lake, STEPS) == [("a", 1), ("a", 2), ("a", 3), ("b", 1), ("b", 2)]
    assert len(open_meanwhile.sql(STEPS).fetchall()) == 4

    exporter.label(lake, {"commit": "abc"}, run="b")
    assert rows(lake, "SELECT labels, steps FROM runs ORDER BY run") == [({}, 3), ({"commit": "abc"}, 2)]
    assert with_answers(lake) == ["b"]

    exporter.drop(lake, run="b")
    assert rows(lake, "SELECT run FROM runs") == [("a",)]
    assert exporter.compact(lake)["answers_stored"] == 1
    assert duckdb.sql(f"SELECT step FROM '{lake}/answers/step_summary/*/*.parquet'").fetchall() == [(1,), (2,), (3,)]

    (logs / "a" / data.EVENTS).unlink()
    exporter.export(logs / "a", lake, run="a", replace=True)
    assert rows(lake, STEPS) == [("a", 3)]
    assert list(lake.glob("answers/*/*/*")) == exporter.verify(lake)["stray"] == []


@pytest.mark.parametrize("changed", ["top_ops", "_ranked_work"])
def test_none_is_stale_after_a_change_to_a_view_or_to_what_it_reads(two_runs, changed, monkeypatch):
    assert rows(two_runs, "top_ops")
    written = catalog._written()
    opening, _, select = written[changed].statement.partition(" AS\n")
    emptied = replace(written[changed], statement=f"{opening} AS FROM ({select.rstrip(';')}) LIMIT 0;")
    monkeypatch.setattr(catalog, "_written", lambda: written | {changed: emptied})
    monkeypatch.setattr(catalog, "views", catalog.views.__wrapped__)
    monkeypatch.setattr(stored, "_sql_fingerprint", stored._sql_fingerprint.__wrapped__)
    assert rows(two_runs, "top_ops") == with_answers(two_runs) == []


def test_no_stored_view_reads_the_labels():
    views = catalog.views()
    read = [views[name] for name in catalog.with_dependencies(STORED_VIEWS, views) if name in views]
    assert [view.name for view in read if " _labels" in view.statement] == []


def test_a_step_or_a_capture_is_computed(two_runs):
    assert rows(Snapshot(Lake(two_runs), step=2), "SELECT steps FROM top_ops") == [(1,), (1,)]
    exporter.export(data.DATA / "xplane_jax", two_runs, run="both")
    exporter.export(data.DATA / "xplane_tf", two_runs, run="both", refresh=True)
    snapshot = Snapshot(Lake(two_runs), "both")
    parts = [rows(Snapshot(Lake(two_runs), f"both@{name}"), STEPS) for name in snapshot.captures("both")]
    assert len(parts) == 2 and parts[0] + parts[1] == rows(snapshot, STEPS)


def test_what_is_up_to_date_is_left_alone(two_runs, logs):
    before = contents(two_runs)
    assert exporter.refresh(two_runs)["up_to_date"] == 2
    assert exporter.compact(two_runs)["answers_stored"] == 0
    assert exporter.export(logs, two_runs, refresh=True)["ok"]
    assert contents(two_runs) == before


def test_a_run_that_grows_meanwhile_gets_no_answers(logs, lake, monkeypatch):
    data.write(logs / "step_1.pb", data.small_step(1))
    exporter.export(logs, lake)

    def overtaken(*arguments, compute=answers.compute):
        data.write(logs / "step_2.pb", data.small_step(2))
        exporter.export(logs, lake)
        return compute(*arguments)

    monkeypatch.setattr(answers, "compute", overtaken)
    done = exporter.refresh(lake)
    assert (done["ok"], done["refreshed"], "another job" in done["warnings"][0]) == (True, [], True)
    assert rows(lake, STEPS) == [("logs", 1), ("logs", 2)]
    assert list(lake.glob("answers/*/*/*")) == []


def test_a_damaged_run_does_not_keep_the_others_from_theirs(logs, lake):
    for run in "abc":
        data.write(logs / run / "step_1.pb", data.small_step(1))
    exporter.export(logs, lake)
    next(lake.glob("node_execs/run_key=b-*/**/*.parquet")).write_bytes(b"damaged")
    done = json.loads(cli("refresh", lake, "--json", status=1).stdout)
    assert done["refreshed"] == ["a", "c"]
    assert done["errors"][0].startswith("b: its answers were not stored")
    assert "steplake repair" in cli("export", logs, lake, "--refresh", status=1).stderr


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"damaged")])
def test_damaged_answers_are_found_and_mended_without_sources(two_runs, logs, damage):
    shutil.rmtree(logs)
    before = rows(two_runs, STEPS)
    damage(next(two_runs.glob("answers/step_summary/*/*")))
    assert "steplake repair" in cli("query", two_runs, STEPS, status=1).stderr
    assert not exporter.verify(two_runs)["ok"]
    assert "damaged answers removed" in cli("repair", two_runs).stdout
    assert rows(two_runs, STEPS) == before
    assert len(exporter.refresh(two_runs)["refreshed"]) == 1
    checked = exporter.verify(two_runs)
    assert (checked["ok"], checked["stray"]) == (True, [])


def test_a_plain_export_loads_no_duckdb(two_runs, logs):
    data.write(logs / "a/step_3.pb", data.small_step(3))
    code = "import sys, exporter; assert exporter.export(*sys.argv[1:])['traces']; sys.exit('duckdb' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, logs, two_runs]).returncode == 0
