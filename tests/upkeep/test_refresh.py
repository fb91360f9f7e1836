"""Bring a lake of the first release up to date, without its sources."""

import json
import shutil

import pytest

import exporter
from exporter.families.registry import FAMILIES, rule_versions
from exporter.lake.commit import Attempt
from exporter.upkeep import derived
from tests.support import data
from tests.support.lakes import cli, globbed, rows


@pytest.fixture
def old_lake(lake):
    return shutil.copytree(data.DATA / "lake_v1", lake)


@pytest.mark.slow
def test_an_old_lake_answers_and_asks_for_a_refresh(old_lake):
    (run,) = json.loads(cli("status", old_lake, "--json").stdout)["outdated"]
    for command in (["status"], ["query", "top_ops"], ["compare", run, run], ["timeline", "--run", run, "-o", "-"]):
        assert "steplake refresh" in cli(command[0], old_lake, *command[1:], status=4 * ("compare" in command)).stderr
    assert "steplake refresh" in exporter.report(old_lake, run=run)["content"]
    assert cli("query", old_lake, "top_ops", "--run=queue").stderr == ""
    causes = f"SELECT DISTINCT cause FROM step_causes WHERE run = '{run}' ORDER BY 1"
    assert rows(old_lake, causes) == [("compute",), ("unknown",)]
    sql = f"SELECT count(self_ps), count(*) FROM event_self_times WHERE run = '{run}'"
    ((known, events),) = rows(old_lake, sql)
    assert known == events > 0

    assert "Refreshed 3 runs" in cli("refresh", old_lake).stdout
    assert cli("status", old_lake).stderr == ""
    assert rows(old_lake, sql) == [(events, events)]
    assert rows(old_lake, causes) == [("compute",), ("host",)]
    assert rows(old_lake, "SELECT sum(flops) FROM op_costs") == [(37_486_592,)]
    assert rows(old_lake, "FROM recording_problems WHERE problem = 'outdated'") == []
    assert exporter.refresh(old_lake)["refreshed"] == exporter.verify(old_lake)["stray"] == []


def test_compacting_old_files_with_new_ones_does_not_hide_them(old_lake):
    (run,) = exporter.status(old_lake)["outdated"]
    exporter.export(data.DATA / "planted/jax_async", old_lake, run=run)
    assert exporter.compact(old_lake)["ok"]
    assert exporter.status(old_lake)["outdated"] == exporter.refresh(old_lake)["refreshed"] == [run]


@pytest.fixture
def raise_rule_version(monkeypatch):
    def by(change):
        monkeypatch.setattr(FAMILIES["xspace"], "rule_version", FAMILIES["xspace"].rule_version + change)
        rule_versions.cache_clear()

    yield by
    monkeypatch.undo()
    rule_versions.cache_clear()


def derived_rows(lake):
    names = [name for name in rule_versions() if name != "xplane_spaces"]
    return {name: sorted(map(repr, globbed(lake, name))) for name in names}


@pytest.mark.parametrize("batch_rows", [1, 10**6])
@pytest.mark.quick_cases(1)
def test_it_gives_the_rows_of_an_export(batch_rows, lake, monkeypatch, raise_rule_version):
    exporter.export(
        [data.DATA / "profile_cases", data.DATA / "xplane_jax", data.DATA / "xplane_tf"],
        lake,
        run="all",
        steps_per_partition=2,
    )
    before = derived_rows(lake)
    monkeypatch.setattr(derived, "BATCH_ROWS", batch_rows)
    raise_rule_version(1)
    assert len(exporter.refresh(lake)["refreshed"]) == 4
    assert derived_rows(lake) == before
    assert {row["rule_version"] for row in globbed(lake, "xplane_spaces")} == {FAMILIES["xspace"].rule_version}


@pytest.mark.parametrize("other_job", ["export", "compact", "refresh", "drop"])
@pytest.mark.parametrize("when", ["begin_writing", "commit"])
@pytest.mark.slow
def test_another_job_meanwhile_costs_no_row(other_job, when, lake, monkeypatch, raise_rule_version):
    for name in ("tpu_async", "tpu_step_gap"):
        exporter.export(data.DATA / f"profile_cases/{name}.pbtxt", lake, run="run")
    raise_rule_version(1)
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


def test_a_damaged_file_leaves_its_run_as_it_was(old_lake):
    next(old_lake.glob("xplane_event_stats/**/*.parquet")).write_bytes(b"PAR1")
    before = sorted(old_lake.glob("x*/**/*.parquet"))
    assert "damaged" in cli("refresh", old_lake, status=1).stderr
    assert sorted(old_lake.glob("x*/**/*.parquet")) == before
