"""Runs that older rules derived answer by today's, without their sources."""

import json
import shutil
import subprocess
import sys

import pytest

import exporter
from exporter.derived import facts
from exporter.lake.commit import Attempt
from exporter.tables import declarations
from tests.support import data
from tests.support.lakes import cli, contents, every_row, globbed, rows


@pytest.fixture
def old_lake(lake):
    return shutil.copytree(data.DATA / "lake_v1", lake)


def test_an_old_lake_answers_by_todays_rules_before_anything_writes_to_it(old_lake):
    before, outdated = contents(old_lake), json.loads(cli("status", old_lake, "--json").stdout)["outdated"]
    ((run,),) = rows(old_lake, "SELECT run FROM xplane_spaces")
    assert "steplake refresh" in cli("query", old_lake, "top_ops").stderr
    assert cli("query", old_lake, "SELECT count(*) FROM node_execs").stderr == ""
    for _ in ("as it was written", "refreshed"):
        causes = f"SELECT DISTINCT cause FROM step_causes WHERE run = '{run}' ORDER BY 1"
        assert rows(old_lake, causes) == [("compute",), ("host",)]
        assert rows(old_lake, "SELECT sum(flops) FROM op_costs") == [(37_486_592,)]
        ((known, events),) = rows(old_lake, "SELECT count(self_ps), count(*) FROM event_self_times")
        assert known == events > 0
        if outdated:
            assert contents(old_lake) == before
            done = exporter.refresh(old_lake)
            assert (done["refreshed"], done["up_to_date"]) == (outdated, 0)
            outdated = []
    assert cli("status", old_lake).stderr == cli("query", old_lake, "top_ops").stderr == ""
    assert exporter.refresh(old_lake)["refreshed"] == exporter.verify(old_lake)["stray"] == []


@pytest.mark.parametrize("command", ["explain", "report", "compare", "history"])
@pytest.mark.quick_cases(1)
def test_each_command_says_that_it_derived_the_tables_again(command, lake, change_rules):
    exporter.export(data.events_folder("cnn"), lake, run="cnn")
    arguments = [command, lake, *{"report": ["--run=cnn", "-o-"], "compare": ["cnn", "cnn"]}.get(command, [])]
    assert "steplake refresh" not in cli(*arguments).output
    change_rules()
    assert cli(*arguments).stderr.count("steplake refresh") == 1


@pytest.fixture
def change_rules(monkeypatch):
    return lambda by=1: monkeypatch.setattr(declarations, "RULE_VERSION", declarations.RULE_VERSION + by)


def test_compacting_old_files_with_new_ones_does_not_hide_them(logs, lake, change_rules):
    for step in (1, 2):
        change_rules()
        exporter.export(data.write(logs / f"step_{step}.pb", data.small_step(step)), lake)
    assert exporter.compact(lake)["files_after"] == 7
    assert exporter.status(lake)["outdated"] == exporter.refresh(lake)["refreshed"] == ["logs"]


def test_what_later_rules_derived_is_not_replaced(logs, lake, change_rules):
    for step, change in ((1, -1), (2, 2)):
        change_rules(change)
        exporter.export(data.write(logs / f"step_{step}.pb", data.small_step(step)), lake)
    change_rules(-1)
    assert "a later steplake" in cli("refresh", lake, status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("batch_rows", [1, 10**6])
def test_it_gives_the_rows_of_an_export(batch_rows, lake, monkeypatch, change_rules):
    sources = ("profile_cases", "xplane_jax", "xplane_tf", "cases", "timelines/hook")
    for source in sources:
        exporter.export(data.DATA / source, lake, run="all", steps_per_partition=2)
    before = every_row(lake)
    monkeypatch.setattr(facts, "BATCH_ROWS", batch_rows)
    change_rules()
    assert exporter.refresh(lake)["refreshed"]
    assert every_row(lake) == before


@pytest.mark.parametrize("other_job", ["export", "compact", "refresh", "drop"])
@pytest.mark.parametrize("when", ["begin_writing", "commit"])
@pytest.mark.slow
def test_another_job_meanwhile_costs_no_row(other_job, when, lake, monkeypatch, change_rules):
    for name in ("tpu_async", "tpu_step_gap"):
        exporter.export(data.DATA / f"profile_cases/{name}.pbtxt", lake, run="run")
    change_rules()
    method = getattr(Attempt, when)

    def late(*arguments):
        monkeypatch.setattr(Attempt, when, method)
        more = [data.DATA / "profile_cases/sparsecore.pbtxt"] * (other_job == "export")
        getattr(exporter, other_job)(*more, lake, run="run")
        return method(*arguments)

    monkeypatch.setattr(Attempt, when, late)
    assert exporter.refresh(lake)["ok"]
    assert len(globbed(lake, "xplane_steps")) == {"export": 5, "drop": 0}.get(other_job, 4)
    assert exporter.status(lake)["outdated"] == exporter.verify(lake)["stray"] == []


def test_an_export_loads_no_duckdb(logs, lake):
    data.write(logs / "step_3.pb", data.small_step(3))
    code = "import sys, exporter; assert exporter.export(*sys.argv[1:])['traces']; sys.exit('duckdb' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, logs, lake]).returncode == 0


def test_a_damaged_file_leaves_its_run_as_it_was(old_lake):
    next(old_lake.glob("xplane_event_stats/**/*.parquet")).write_bytes(b"PAR1")
    before = sorted(old_lake.glob("x*/**/*.parquet"))
    assert "damaged" in cli("refresh", old_lake, status=1).stderr
    assert sorted(old_lake.glob("x*/**/*.parquet")) == before
