"""Stores that are silent, refuse, fail to list, tear files or are full."""

import json
import os
import re
import secrets
import subprocess
import sys
import threading

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import exporter
from exporter.sql import query
from exporter.storage import deadline
from tests.support import data, sftp, stores
from tests.support.lakes import NOTHING_FOUND, cli, flags, steps_in


@pytest.fixture
def two_runs(logs):
    for step, run in enumerate("ab", 1):
        data.write(logs / f"{run}/step_{step}.pb", data.small_step(step))
    return logs


@pytest.fixture
def s3(moto_port):
    with stores.Proxy(moto_port) as proxy:
        yield f"s3://{stores.BUCKET}/{secrets.token_hex(4)}", stores.s3_options(proxy.port), proxy


@pytest.mark.slow
def test_a_silent_store_meets_the_deadline(s3, two_runs):
    lake, options, proxy = s3
    proxy.latency = 20
    *_, error = cli("export", two_runs, lake, "--timeout=1", *flags(options), status=1).stderr.splitlines()
    assert "no answer in 1 s" in error
    assert (
        "no answer in 0.5 s" in cli("status", lake, *flags(options), status=1, env={"STEPLAKE_TIMEOUT": "0.5"}).stderr
    )


def test_a_job_says_what_it_is_waiting_for(two_runs, monkeypatch):
    lake, told = f"memory://{secrets.token_hex(4)}", threading.Event()
    read, notice = MemoryFileSystem.cat_file, deadline.notice

    def read_once_told(*arguments, **options):
        assert told.wait(30)
        return read(*arguments, **options)

    def tell(text):
        notice(text)
        if "_lake.json" in text:
            told.set()

    monkeypatch.setattr(MemoryFileSystem, "cat_file", read_once_told)
    monkeypatch.setattr(deadline, "notice", tell)
    monkeypatch.setattr(deadline, "_SECONDS_BETWEEN_NOTICES", 0.05)
    assert re.search(r"warning: waiting for memory:\S+/_lake.json: no answer", cli("export", two_runs, lake).stderr)


def test_many_files_do_not_each_wait_for_a_silent_store(lake, monkeypatch):
    for step in range(200):
        MemoryFileSystem().pipe_file(f"/silent/step_{step}.pb", data.small_step(step))
    asked, over = [], threading.Event()
    monkeypatch.setattr("exporter.storage.filesystem._NOT_THREAD_SAFE", set())  # read with threads, as from a bucket
    monkeypatch.setattr(MemoryFileSystem, "cat_file", lambda _, path, **__: (asked.append(path), over.wait()))
    problems = exporter.export("memory://silent", lake, timeout=1)["problems"]
    over.set()
    assert len(problems) == 200 > 2 * len(asked)
    assert all("no answer" in problem["message"] for problem in problems)


@pytest.mark.parametrize("seconds", ["soon", "0", "nan"])
def test_a_wrong_deadline_is_refused(seconds, lake):
    assert "STEPLAKE_TIMEOUT" in cli("status", lake, status=2, env={"STEPLAKE_TIMEOUT": seconds}).stderr


@pytest.mark.slow
@pytest.mark.parametrize("target", ["_staging/probe", "00000001.json"])
def test_a_conflict_is_tried_again(target, s3, two_runs):
    lake, options, proxy = s3
    once = [(409, "ConditionalRequestConflict")]
    proxy.refusal = lambda method, path: method == "PUT" and target in path and once and once.pop()
    summary = exporter.export(two_runs, lake, lake_options=options)
    assert (summary["ok"], summary["warnings"], once, steps_in(lake, options)) == (True, [], [], [1, 2])


@pytest.mark.slow
def test_a_refusal_during_a_query_is_shown_as_it_is(s3, two_runs):
    lake, options, proxy = s3
    exporter.export(two_runs, lake, lake_options=options)
    proxy.refusal = lambda _, path: ".parquet" in path and (403, "AccessDenied")
    (line,) = cli("query", lake, "top_ops", *flags(options), status=1).stderr.splitlines()
    assert line.endswith(".parquet: permission denied (AccessDenied)")


@pytest.mark.parametrize("place", ["local", "memory"])
@pytest.mark.parametrize(
    "command", [["query", "top_ops"], ["report", "-o-"], ["explain"], ["history"], ["timeline", "-o-"]]
)
@pytest.mark.quick_cases(2)
def test_commands_ask_again_after_a_compaction(command, place, logs, lake, monkeypatch):
    lake = lake if place == "local" else f"memory://{secrets.token_hex(4)}"
    for step in (1, 2):
        exporter.export(data.write(logs / f"step_{step}.pb", data.small_step(step)), lake)
    wanted, define, compactions = cli(command[0], lake, *command[1:]).stdout, query.Snapshot.define, []

    def compact_first(*arguments, **options):
        if not compactions:
            monkeypatch.setattr(query.Snapshot, "define", define)  # compact has queries of its own
            compactions.append(exporter.compact(lake))
        define(*arguments, **options)

    monkeypatch.setattr(query.Snapshot, "define", compact_first)
    assert cli(command[0], lake, *command[1:]).stdout == wanted
    assert compactions[0]["files_after"] < compactions[0]["files_before"]


@pytest.mark.slow
def test_a_connection_to_a_remote_lake_says_that_it_was_compacted(logs):
    for step in (1, 2):
        exporter.export(data.write(logs / f"step_{step}.pb", data.small_step(step)), "memory://outdated")
    db = exporter.connect("memory://outdated")
    exporter.compact("memory://outdated", grace="0s")
    with pytest.raises(Exception, match="connect again"):
        db.sql("SELECT sum(duration_ns) FROM ops").fetchall()


@pytest.mark.parametrize("folder", ["_log/b-", "logs/b"])
def test_a_local_folder_that_cannot_be_listed_is_an_error(folder, two_runs, lake, monkeypatch):
    exporter.export(two_runs, lake)

    def refusing(function):
        def list_folder(path):
            if folder in str(path):
                raise PermissionError(13, "Permission denied")
            return function(path)

        return list_folder

    for name in ("scandir", "listdir"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    command = ["query", lake, "ops"] if folder.startswith("_log") else ["export", two_runs, lake]
    assert folder in cli(*command, status=1).stderr


@pytest.mark.slow
def test_on_sftp_a_failed_listing_is_an_error(two_runs, lake):
    with sftp.Server() as server:
        url, options = f"sftp://127.0.0.1{lake}", server.options
        exporter.export(two_runs, url, lake_options=options)
        server.refused = "_log/b-"
        for command in (["query", url, "ops"], ["status", url], ["verify", url], ["compact", url]):
            assert "_log/b-" in cli(*command, *flags(options), status=1).stderr
        server.refused = "logs/b"
        assert not exporter.export(f"sftp://127.0.0.1{two_runs}", lake.with_name("other"), source_options=options)["ok"]
        assert steps_in(url, options) == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("torn", "committed"),
    [
        (r"02-\w+-1\.claim", [1]),
        (r"02\.\w+\.json", [1]),
        ("_log/.*checkpoint.json", [1, 2]),
        ("_published/.*checkpoint.json", [1]),
        ("_delta_log/0*1.json", [1, 2]),
        ("views.sql", []),
        ("_lake.json", []),
    ],
)
def test_on_sftp_a_kill_that_tears_a_file_blocks_nothing(torn, committed, logs, lake, monkeypatch):
    class Killed(BaseException):
        pass

    def pipe_file(fs, path, value, **options):
        is_killed = re.search(f"{torn}$", path)
        fsspec.AbstractFileSystem.pipe_file(fs, path, b"" if is_killed else value, **options)
        if is_killed:
            raise Killed

    def jobs():
        for step in (1, 2):
            data.write(logs / f"step_{step}.pb", data.small_step(step))
            assert exporter.export(logs, url, lake_options=server.options)["ok"]
        assert exporter.compact(url, storage_options=server.options)["ok"]

    with sftp.Server() as server:
        url = f"sftp://127.0.0.1{lake}"
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(fsspec.get_filesystem_class("sftp"), "pipe_file", pipe_file, raising=False)
            patch.setattr("exporter.storage.filesystem.Storage.has_exclusive_create", lambda *_: False)
            jobs()
        assert steps_in(lake) == committed
        jobs()
    assert steps_in(lake) == [1, 2]
    assert exporter.verify(lake) == {"ok": True, "files": 7} | NOTHING_FOUND


ON_A_FULL_DISK = """
set -e
mount -t tmpfs -o size=2m full "$1"
steplake export "$2" "$1/lake" --run old >&2
steplake export "$3" "$1/lake" --run new >&2
echo '-- an older release wrote this' >> "$1/lake/views.sql"
cat /dev/zero > "$1/filler" || true
if steplake export "$3" "$1/lake" --run third; then exit 1; fi
steplake drop "$1/lake" --run old >&2
steplake status "$1/lake" --json
steplake verify "$1/lake" >&2
test "$(df --output=avail "$1" | tail -1)" -gt 0
"""


@pytest.mark.slow
def test_drop_frees_space_on_a_disk_that_is_really_full(tmp_path):
    private_mounts = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run(["sh", "-c", f'{" ".join(private_mounts)} mount -t tmpfs x "$0"', tmp_path]).returncode:
        pytest.skip("this machine allows no private mounts")
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    command = [
        *private_mounts,
        "sh",
        "-c",
        ON_A_FULL_DISK,
        "sh",
        tmp_path,
        data.EXAMPLES / "cnn",
        data.DATA / "devices",
    ]
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "error: " in done.stderr and "No space left" in done.stderr.partition("error: ")[2]
    status = json.loads(done.stdout)
    assert ([run["run"] for run in status["runs"]], status["dropped"]) == (["new"], ["old"])


@pytest.mark.slow
def test_a_writer_connects_again(lake, sftp_server):
    with exporter.Writer(f"sftp://127.0.0.1{lake}", "run", storage_options=sftp_server.options) as writer:
        writer._lake.storage.fs.client.close()
        writer.add(data.small_step(1), 1)
        with pytest.raises(exporter.SteplakeError):
            writer.flush()
    assert steps_in(lake) == [1]


@pytest.mark.slow
def test_sources_on_sftp_restore_a_file(two_runs, lake, sftp_server):
    source = f"sftp://127.0.0.1{two_runs}"
    exporter.export(source, lake, source_options=sftp_server.options)
    next(lake.glob("node_execs/**/*.parquet")).unlink()
    assert "give --source" in cli("repair", lake, status=1).stderr  # the lake does not keep the host
    assert exporter.repair(lake, sources=[source], source_options=sftp_server.options)["ok"]
    assert steps_in(lake) == [1, 2]


@pytest.mark.slow
def test_on_sftp_a_job_that_is_overtaken_just_before_it_writes_loses_nothing(logs, lake, sftp_server, monkeypatch):
    url, others = f"sftp://127.0.0.1{lake}", [data.write(logs / "step_2.pb", data.small_step(2))]

    def export(source):
        assert exporter.export(source, url, lake_options=sftp_server.options)["ok"]

    def pipe_file(fs, path, value, **options):
        if re.search(r"/00000001[.\w]*\.json$", path) and others:
            export(others.pop())
        fsspec.AbstractFileSystem.pipe_file(fs, path, value, **options)

    monkeypatch.setattr(fsspec.get_filesystem_class("sftp"), "pipe_file", pipe_file, raising=False)
    monkeypatch.setattr("exporter.storage.filesystem.Storage.has_exclusive_create", lambda *_: False)
    export(data.write(logs / "step_1.pb", data.small_step(1)))
    assert (others, steps_in(lake)) == ([], [1, 2])
