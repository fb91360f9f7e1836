"""What the Delta logs hold, how they are mended, and when replaced files go."""

import json
import shutil
import time

import pytest

import exporter
from exporter.base.errors import StorageError
from exporter.lake import log, root
from exporter.lake.delta import table_log
from exporter.lake.delta.publish import read_published
from exporter.lake.delta.published import Published
from exporter.lake.root import Lake
from exporter.storage.filesystem import Storage
from tests.support import data
from tests.support.lakes import NOTHING_FOUND, cli, contents, globbed, log_copies, rows, steps_in


@pytest.fixture
def grown(logs, lake):
    for step in (1, 2, 3):
        exporter.export(data.write(logs / f"step_{step}.pb", data.small_step(step)), lake)
    return lake


def published(lake):
    return Published.from_json(read_published(Storage(lake)).published)


def published_rows(lake, table="node_execs"):
    state = table_log.read(Storage(lake), table, published(lake).tables[table].version)
    assert all((lake / table / path).exists() for path in state.files)
    return sum(json.loads(action["add"]["stats"])["numRecords"] for action in state.files.values())


def on_disk(lake):
    return len(list(lake.glob("node_execs/run_key=*/**/*.parquet")))


def later(monkeypatch, hours):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 3600 * hours)


def test_replaced_files_stay_for_six_hours_and_then_any_job_deletes_them(grown, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    exporter.compact(grown)
    for hours, files in ((5.9, 4), (0.2, 1)):
        later(monkeypatch, hours)
        exporter.export(tmp_path / "empty", grown)
        assert (on_disk(grown), published_rows(grown)) == (files, 3)
        assert exporter.verify(grown).items() >= NOTHING_FOUND.items()
    before = contents(grown)
    exporter.export(tmp_path / "empty", grown)
    assert contents(grown) == before


def test_a_drop_deletes_the_kept_files_too(grown):
    exporter.compact(grown)
    exporter.drop(grown, run="logs")
    assert (on_disk(grown), published_rows(grown), published_rows(grown, "runs")) == (0, 0, 0)


def test_a_drop_that_cannot_publish_leaves_the_published_tables_readable(grown):
    def fail(*_):
        raise StorageError("lake", "it does not answer")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(exporter.SteplakeError, match="the runs are dropped"):
        patch.setattr(root, "publish", fail)
        exporter.drop(grown, run="logs")
    assert published_rows(grown) == 3
    exporter.compact(grown)
    assert (on_disk(grown), published_rows(grown)) == (0, 0)


def test_a_lost_compaction_between_two_entries_doubles_no_row(grown, logs):
    """Its old files are still there, and so is the file that a later entry made of the same rows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            log, "fold_log", lambda storage, state, fold=log.fold_log: 0 if state.run else fold(storage, state)
        )
        shutil.rmtree(grown)
        for step in (1, 2, 3):
            exporter.export(logs / f"step_{step}.pb", grown)
            exporter.compact(grown)
    first_merge = next(
        copies for copies in log_copies(grown) if "node_execs" in str(json.loads(copies[0].read_text())["remove"])
    )
    for path in first_merge:
        path.unlink()
    assert exporter.repair(grown)["ok"]
    assert steps_in(grown) == [1, 2, 3] and published_rows(grown) == 3


def test_an_op_is_stored_once_in_its_run(lake):
    with exporter.Writer(lake, "run") as writer:
        for step in range(4):
            writer.add(data.small_step(step % 2), step)
            writer.flush()
    assert sorted(row["op_name"] for row in globbed(lake, "op_kinds")) == ["op0", "op1"]
    assert rows(lake, "SELECT count(*) FROM op_runs JOIN op_kinds USING (run, op_id)") == [(4,)]


def test_a_failure_to_publish_is_reported_and_the_next_job_catches_up(grown, logs, tmp_path, monkeypatch):
    def refuse(*_):
        raise StorageError("somewhere", "access denied")

    with monkeypatch.context() as patch:
        patch.setattr(root, "publish", refuse)
        failed = cli("export", data.write(logs / "step_4.pb", data.small_step(4)), grown, status=1)
    assert "the Delta tables are not up to date: somewhere: access denied" in failed.stderr
    assert (len(steps_in(grown)), published_rows(grown)) == (4, 3)
    assert "lack the newest commits" in exporter.verify(grown)["warnings"][0]
    exporter.Writer(grown, "another run").close()
    assert published_rows(grown) == 4


def test_the_log_is_checkpointed_and_pruned(lake, monkeypatch):
    monkeypatch.setattr(table_log, "CHECKPOINT_EVERY", 3)
    monkeypatch.setattr(table_log, "VERSIONS_KEPT", 4)
    with exporter.Writer(lake, "run") as writer:
        for step in range(14):
            writer.add(data.small_step(step), step)
            writer.flush()
            exporter.label(lake, {"step": step}, run="run")
    for table, last in (("traces", 13), ("runs", 14)):
        assert sorted(int(path.stem) for path in lake.glob(f"{table}/_delta_log/*.json")) == list(range(6, last + 1))
    assert len(list(lake.glob("runs/*.parquet"))) == 9
    assert published_rows(lake) == 14 and exporter.verify(lake).items() >= NOTHING_FOUND.items()


def edit(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("node_execs/_delta_log/*1.json", lambda path: path.unlink()),
        ("node_execs/_delta_log/*2.json", lambda path: path.unlink()),
        ("node_execs/_delta_log/*2.json", lambda path: path.write_text(path.read_text().splitlines()[0])),
        ("node_execs/_delta_log/*2.json", lambda path: shutil.copy(path, str(path).replace("2.json", "3.json"))),
        ("node_execs/_delta_log/*1.json", edit('"step\\":2', '"step\\":7')),
        ("node_execs/_delta_log/*0.json", edit("node_name", "node_nbme")),
        ("node_execs/_delta_log", shutil.rmtree),
        ("runs/*.parquet", lambda path: path.write_bytes(b"PAR1")),
        ("_published/*.json", lambda path: path.write_text("[")),
        ("_published", shutil.rmtree),
    ],
)
def test_verify_finds_a_wrong_delta_log_and_repair_writes_it_again(pattern, damage, grown):
    for path in list(grown.glob(pattern)):
        damage(path)
    assert "damaged: " in cli("verify", grown, status=1).stdout
    before = contents(grown)
    assert exporter.repair(grown, dry_run=True)["republished"] and contents(grown) == before
    assert "Delta logs written again" in cli("repair", grown).stdout
    assert published_rows(grown) == 3 and exporter.verify(grown).items() >= NOTHING_FOUND.items()


@pytest.mark.parametrize("failing", ["exporter.lake.root.publish", "exporter.lake.delta.table_log.write"])
def test_repair_finds_a_wrong_delta_log_behind_a_failed_publication(failing, grown, logs):
    def refuse(*_):
        raise StorageError("lake", "it does not answer")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(failing, refuse)
        cli("export", data.write(logs / "step_4.pb", data.small_step(4)), grown, status=1)
    edit('"step\\":2', '"step\\":7')(next(grown.glob("node_execs/_delta_log/*1.json")))
    assert exporter.repair(grown)["republished"] == ["node_execs"]
    assert published_rows(grown) == 4 and exporter.verify(grown).items() >= NOTHING_FOUND.items()


def test_a_job_that_needs_a_damaged_delta_log_mends_it(grown):
    shutil.rmtree(grown / "node_execs/_delta_log")
    assert exporter.compact(grown)["ok"]
    assert published_rows(grown) == 3 and exporter.verify(grown)["ok"]


def test_a_run_with_a_damaged_log_stays_published(grown, tmp_path):
    for path in log_copies(grown)[1]:
        path.unlink()
    assert Lake(grown).publish() == [] and published_rows(grown) == 3


@pytest.mark.parametrize(
    ("engine", "wanted"),
    [
        ("spark", r"CREATE TABLE IF NOT EXISTS `perf`.runs USING DELTA LOCATION 's3://it\'s\\/runs';"),
        ("trino", r"table_name => 'runs', table_location => 's3://it''s\/runs');"),
        ("athena", r"`perf`.runs LOCATION 's3://it\'s\\/runs' TBLPROPERTIES ('table_type' = 'DELTA');"),
        ("bigquery", r"`perf`.runs OPTIONS (format = 'DELTA_LAKE', uris = ['s3://it\'s\\/runs']);"),
    ],
)
def test_the_statements_keep_a_path_as_text_and_hold_no_password(engine, wanted, grown):
    printed = cli("register", grown, "--engine", engine, "--schema=perf", "--location=s3://me:secret@it's\\/").stdout
    assert wanted in printed.replace("me:***@", "").replace("me@", "") and "secret" not in printed


def test_register_refuses_what_an_engine_cannot_use(grown):
    assert "only s3://" in cli("register", grown, "--engine=athena", status=2).stderr
    assert "lower-case" in cli("register", grown, "--engine=spark", "--schema=a;b", status=2).stderr
