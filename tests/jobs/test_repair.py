"""Damage a lake, and get it back."""

import json
import secrets
import shutil

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import exporter
from exporter.derived import is_derived
from exporter.tables import declarations
from tests.support import data, stores
from tests.support.lakes import cli, contents, data_files, every_row, globbed, log_copies, rows, steps_in


@pytest.fixture
def grown(logs, lake):
    """A commit and a file for each of six steps, beside another run."""
    data.write(logs / "other/step_9.pb", data.small_step(9))
    for step in range(1, 7):
        data.write(logs / f"step_{step}.pb", data.small_step(step))
        exporter.export(logs, lake)
    return lake


def files_of(lake, table="*"):
    return [path for path in data_files(lake, table) if "/run_key=logs-" in str(path)]


def lose(copies):
    for path in copies:
        path.unlink()


def garble(path):
    path.write_bytes(b"\0" * 20 + path.read_bytes()[20:])


@pytest.mark.parametrize("damage", [garble, lambda path: path.unlink()])
@pytest.mark.parametrize("table", ["traces", "node_execs", "*"])
@pytest.mark.quick_cases(1)
def test_files_are_restored_from_the_sources_that_remain_and_no_other_trace_is_touched(table, damage, grown, logs):
    wanted, victims = every_row(grown), [path for path in files_of(grown, table) if "step_from=5" in str(path)]
    for step in (1, 2, 3, 4, 6):
        (logs / f"step_{step}.pb").unlink()
    for path in victims:
        damage(path)
    assert "Try: steplake repair" in cli("verify", grown, status=1).stdout
    before = contents(grown)
    dry = exporter.repair(grown, dry_run=True)
    assert contents(grown) == before
    done = exporter.repair(grown)
    assert done == dry | {"dry_run": False}
    assert [(run["run"], run["files_restored"]) for run in done["runs"]] == [("logs", len(victims))]
    assert every_row(grown) == wanted
    untouched = {p: before[p] for p in before if "step_from=5" not in str(p) and "logs-" not in p.parent.name}
    untouched = {p: before[p] for p in untouched if p.parent.name != "_published"}
    if table == "*":  # then all that is derived is made again
        untouched = {p: before[p] for p in untouched if not is_derived(p.relative_to(grown).parts[0])}
    assert untouched.items() <= contents(grown).items()
    assert exporter.verify(grown)["ok"] and exporter.repair(grown)["runs"] == []


@pytest.mark.slow
@pytest.mark.parametrize("is_compacted", [False, True])
def test_every_table_of_real_traces_is_restored(is_compacted, lake):
    for source in ("cases/rare_fields.pbtxt", "cluster/events", "tfdata", "xplane_tf", "xplane_jax", "devices"):
        exporter.export(data.DATA / source, lake, run="logs", steps_per_partition=2)
    if is_compacted:
        exporter.compact(lake)
    wanted = every_row(lake)
    for first in range(3):
        for path in files_of(lake)[first::3]:
            path.unlink()
        assert exporter.repair(lake)["ok"]
        assert every_row(lake) == wanted


def test_what_has_no_source_is_named_and_left_until_it_is_found_or_discarded(grown, logs, tmp_path):
    exporter.compact(grown)
    garble(*files_of(grown, "node_execs"))
    for step in (2, 3):
        shutil.move(logs / f"step_{step}.pb", data.write(tmp_path / f"moved/step_{step}.pb", b""))
    before = contents(grown)
    assert "2 traces (steps 2 to 3, from " in cli("repair", grown, status=1).stderr
    assert contents(grown) == before

    shutil.copytree(grown, tmp_path / "copy")
    assert "logs: 1 file restored" in cli("repair", tmp_path / "copy", "--source", tmp_path / "moved").stdout
    assert steps_in(tmp_path / "copy") == [1, 2, 3, 4, 5, 6, 9]

    assert "2 traces discarded" in cli("repair", grown, "--discard").stdout
    assert steps_in(grown) == [step for (step,) in rows(grown, "SELECT step FROM traces ORDER BY 1")] == [1, 4, 5, 6, 9]
    shutil.copytree(tmp_path / "moved", logs, dirs_exist_ok=True)
    assert exporter.export(logs, grown)["traces"] == 2


@pytest.mark.parametrize("has_other_source", [False, True])
def test_a_source_that_cannot_be_read_is_not_discarded(has_other_source, lake, logs, monkeypatch):
    source = f"memory://{secrets.token_hex(4)}/logs"
    MemoryFileSystem().pipe_file(f"{source}/step_1.pb", data.small_step(1))
    exporter.export(source, lake)
    garble(*files_of(lake, "node_execs"))
    data.write(logs / "step_2.pb", data.small_step(2))

    def refuse(*_, **__):
        raise PermissionError("the key has expired")

    monkeypatch.setattr(MemoryFileSystem, "cat_file", refuse)
    before = contents(lake)
    assert "has expired" in cli("repair", lake, "--discard", *["--source", logs] * has_other_source, status=1).stderr
    assert contents(lake) == before


@pytest.mark.slow
def test_nor_is_one_on_a_web_server_that_is_down(lake, logs):
    data.write(logs / "step_1.pb", data.small_step(1))
    with stores.web_server(logs) as url:
        exporter.export(f"{url}/step_1.pb", lake, run="logs")
    garble(*files_of(lake, "node_execs"))
    assert "a source cannot be read: http://127.0.0.1" in cli("repair", lake, "--discard", status=1).stderr
    assert rows(lake, "SELECT step FROM traces") == [(1,)]


def test_nor_is_one_on_a_share_that_is_not_mounted(lake, tmp_path):
    exporter.export(data.write(tmp_path / "mount/logs/step_1.pb", data.small_step(1)), lake)
    garble(*files_of(lake, "node_execs"))
    shutil.rmtree(tmp_path / "mount/logs")
    assert "not mounted" in cli("repair", lake, "--discard", status=1).stderr
    assert "1 trace discarded" in cli("repair", lake, "--discard", "--source", tmp_path / "mount").stdout


@pytest.mark.slow
def test_nor_is_one_whose_bucket_is_not_at_this_endpoint(lake, moto_port):
    options, bucket = stores.s3_options(moto_port), secrets.token_hex(4)
    fs = fsspec.filesystem("s3", **options)
    fs.mkdir(bucket)
    fs.pipe_file(f"{bucket}/logs/step_1.pb", data.small_step(1))
    exporter.export(f"s3://{bucket}/logs", lake, source_options=options)
    garble(*files_of(lake, "node_execs"))
    fs.rm_file(f"{bucket}/logs/step_1.pb")
    assert exporter.repair(lake, discard=True, dry_run=True, source_options=options)["ok"]
    fs.rmdir(bucket)
    assert "no such bucket" in exporter.repair(lake, discard=True, source_options=options)["errors"][0]


def test_a_run_whose_traces_are_all_discarded_is_gone(logs, lake):
    exporter.export(data.write(logs / "step_1.pb", data.small_step(1)), lake, labels={"commit": "abc"})
    (logs / "step_1.pb").unlink()
    garble(*files_of(lake, "node_execs"))
    assert exporter.repair(lake, discard=True)["runs"][0]["traces_discarded"] == 1
    assert (files_of(lake), exporter.status(lake)["runs"]) == ([], [])


def test_only_the_profiles_in_a_damaged_file_are_discarded(logs, lake):
    for host in "ab":
        space = data.profile({"/host:CPU": {"main": [("a:Op", 0, 5, {})]}}, host)
        exporter.export(data.write(logs / f"{host}.xplane.pb", space.SerializeToString()), lake)
    exporter.compact(lake)
    shutil.rmtree(logs)
    garble(*(path for path in files_of(lake, "xplane_events") if "device_key=a-" in str(path)))
    assert exporter.repair(lake, discard=True)["runs"][0]["traces_discarded"] == 1
    assert rows(lake, "SELECT device FROM ops") == [("b/CPU:0",)]


@pytest.mark.parametrize("table", ["traces", "node_execs", "xplane_events"])
@pytest.mark.quick_cases(1)
def test_files_whose_traces_the_log_does_not_list_are_restored_too(table, grown, logs):
    exporter.export(data.DATA / "xplane_tf", grown, run="logs")
    for path in grown.glob("_log/*/*.json"):  # as in format 2
        entry = json.loads(path.read_text())
        del entry["trace_lists"], entry["entry_crc32"]
        path.write_text(json.dumps(entry))
    wanted = every_row(grown)
    (logs / "step_6.pb").unlink()
    files_of(grown, table)[0].unlink()
    assert exporter.repair(grown)["ok"]
    assert every_row(grown) == wanted


def test_a_profile_that_older_rules_derived_is_exported_afresh(lake, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(declarations, "RULE_VERSION", 0)
        exporter.export(data.DATA / "xplane_tf", lake, run="logs")
    wanted = every_row(lake)
    files_of(lake, "xplane_events")[0].unlink()
    assert exporter.repair(lake)["ok"]
    assert every_row(lake) == wanted


def flip_a_bit(path):
    path.write_bytes(path.read_bytes().replace(b"m=3", b"m=7", 1))


def compact_at_once(lake):
    cli("compact", lake, "--grace", "0s")


def test_files_that_a_merge_replaced_do_not_count_again_when_the_log_is_lost(grown, logs):
    wanted = every_row(grown)
    exporter.compact(grown)
    lose(log_copies(grown)[0])
    for path in logs.glob("*.pb"):
        path.unlink()
    assert exporter.repair(grown)["ok"]
    assert every_row(grown) == wanted


LOSSES = {  # each of both copies
    "the newest entry": lambda lake: lose(log_copies(lake)[-1]),
    "a middle entry": lambda lake: lose(log_copies(lake)[2]),
    "a garbled entry": lambda lake: list(map(garble, log_copies(lake)[2])),
    "a flipped bit": lambda lake: list(map(flip_a_bit, log_copies(lake)[2])),
    "an empty last entry": lambda lake: [path.write_bytes(b"") for path in log_copies(lake)[-1]],
    "the only checkpoint": lambda lake: (compact_at_once(lake), lose(log_copies(lake)[0])),
    "a garbled checkpoint": lambda lake: (compact_at_once(lake), list(map(garble, log_copies(lake)[0]))),
    "the whole log": lambda lake: lose(lake.glob("_log/logs-*/*")),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.quick_cases(1)
def test_the_files_of_a_lost_log_are_kept_and_taken_back(loss, grown, logs):
    LOSSES[loss](grown)
    for path in logs.glob("*.pb"):
        path.unlink()
    data.write(logs / "step_7.pb", data.small_step(7))
    files, wanted = files_of(grown, "node_execs"), every_row(grown)
    for command in (["verify", grown], ["status", grown], ["export", logs, grown], ["compact", grown]):
        assert "steplake repair" in cli(*command, status=1).output
    cli("compact", grown, "--run", "logs", status=1)
    before = contents(grown)
    assert "log rebuilt" in cli("repair", grown, "--run", "logs", "--dry-run").stdout
    assert contents(grown) == before
    assert "logs: log rebuilt" in cli("repair", grown).stdout
    assert (files_of(grown, "node_execs"), every_row(grown)) == (files, wanted)
    assert steps_in(grown) == [1, 2, 3, 4, 5, 6, 9]
    namesake = data.write(logs.parent / "elsewhere/logs/step_8.pb", data.small_step(8))
    assert exporter.export(namesake, grown)["runs"][0]["run"] == "elsewhere/logs"
    data.write(logs / "step_6.pb", data.small_step(6))
    assert exporter.export(logs, grown)["traces"] == 1
    assert exporter.compact(grown)["ok"] and exporter.verify(grown)["ok"]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.quick_cases(1)
def test_a_run_with_a_damaged_log_can_be_dropped(loss, grown):
    LOSSES[loss](grown)
    assert exporter.drop(grown, run="logs", dry_run=True)["rows"] == exporter.drop(grown, run="logs")["rows"] == 42
    assert (steps_in(grown), files_of(grown)) == ([9], [])
    assert exporter.verify(grown)["ok"]


def test_a_live_writer_does_not_write_over_a_lost_entry(lake):
    with exporter.Writer(lake, "logs") as writer:
        for step in (1, 2):
            writer.add(data.small_step(step), step)
            writer.flush()
        lose(log_copies(lake)[-1])
        writer.add(data.small_step(3), 3)
        with pytest.raises(exporter.SteplakeError, match="repair"):
            writer.flush()
        exporter.repair(lake)
    assert steps_in(lake) == [1, 2, 3]


def test_each_damaged_log_is_reported(grown, logs):
    for path in grown.glob("_log/*/00000001*.json"):
        garble(path)
    assert len(json.loads(cli("export", logs, grown, "--json", status=1).stdout)["problems"]) == 2
    for command in (["query", grown, "ops"], ["status", grown], ["verify", grown], ["compact", grown]):
        assert cli(*command, status=1).output.count("00000001.json is damaged") == 2


@pytest.mark.parametrize("content", [None, b"", b"\0\0"])
def test_the_version_file_is_written_again(content, grown):
    (grown / "_lake.json").unlink() if content is None else (grown / "_lake.json").write_bytes(content)
    cli("verify", grown, status=1)
    said = cli("repair", grown).stderr
    assert "_lake.json is lost or damaged" in said and "migrating" not in said
    assert json.loads((grown / "_lake.json").read_text()) == {"format_version": 3}


def test_replace_says_how_many_traces_it_removes(grown, logs):
    exporter.drop(grown, run="other")
    data.write(logs / "other/step_10.pb", data.small_step(10))
    exporter.export(logs, grown)
    for name in ("step_1.pb", "step_2.pb", "other/step_9.pb"):  # the last was dropped, and so is not counted
        (logs / name).unlink()
    assert "logs: --replace would remove 2 traces" in cli("export", logs, grown, "--replace", "--dry-run").stderr
    assert exporter.export(logs, grown, replace=True)["traces_removed"] == 2


@pytest.mark.parametrize("has_source", [False, True])
def test_a_dropped_trace_never_stands_in_for_a_lost_one(has_source, logs, lake):
    exporter.export(data.write(logs / "old_step_1.pb", data.small_step(7)), lake)
    exporter.drop(lake, run="logs")
    exporter.export(new := data.write(logs / "new_step_1.pb", data.small_step(8)), lake)
    wanted = every_row(lake)
    files_of(lake, "traces")[0].unlink()
    if not has_source:
        new.unlink()
    assert exporter.repair(lake)["ok"] == has_source
    assert every_row(lake) == wanted | ({} if has_source else {"traces": []})


def test_compact_deletes_nothing_beside_a_missing_file(grown):
    exporter.compact(grown)
    (path,) = files_of(grown, "node_execs")
    stray = path.rename(path.with_name(f"part-000006{path.name[11:]}"))
    assert "is missing" in cli("compact", grown, status=1).stderr
    assert stray.exists()


@pytest.mark.parametrize("table", ["traces", "node_execs"])
def test_files_that_were_lost_along_with_the_log_are_restored(table, grown):
    wanted = every_row(grown)
    LOSSES["the whole log"](grown)
    files_of(grown, table)[2].unlink()
    assert "steplake repair" in cli("query", grown, "ops", "--run", "logs", status=1).stderr
    assert exporter.repair(grown)["ok"]
    assert every_row(grown) == wanted


@pytest.mark.parametrize(
    "tables", [["traces"], ["node_execs"], ["node_execs", "device_stats", "node_outputs"]], ids=str
)
def test_without_sources_a_part_of_a_trace_is_never_taken_back(tables, grown, logs):
    """A job that died may leave such a part too."""
    LOSSES["the whole log"](grown)
    shutil.rmtree(logs)
    lose(path for table in tables for path in files_of(grown, table)[2:3])
    assert "--discard" in cli("repair", grown, status=1).stderr
    assert exporter.repair(grown, discard=True)["runs"][0]["traces_discarded"] == 1
    assert steps_in(grown) == [1, 2, 4, 5, 6, 9]
    assert len(rows(grown, "SELECT * FROM traces")) == len(globbed(grown, "device_stats")) == 6


def test_whole_traces_are_taken_back_without_a_warning(grown, logs):
    LOSSES["the whole log"](grown)
    shutil.rmtree(logs)
    done = exporter.repair(grown)
    assert done["ok"] and not done["warnings"]


def test_a_trace_that_a_lost_replace_removed_can_be_exported_again(grown, logs):
    (logs / "step_2.pb").unlink()
    exporter.export(logs, grown, replace=True)
    lose(log_copies(grown)[-1])
    assert exporter.repair(grown)["ok"]
    assert exporter.export(data.write(logs / "again_step_2.pb", data.small_step(2)), grown)["traces"] == 1
    assert steps_in(grown) == [1, 2, 3, 4, 5, 6, 9]
