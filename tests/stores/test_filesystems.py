"""Every command on every kind of store."""

import errno
import json
import secrets
import sys
import time

import fsspec
import pytest
from botocore.exceptions import ClientError
from fsspec.implementations.memory import MemoryFileSystem
from gcsfs.retry import HttpError
from s3fs.errors import translate_boto_error

import exporter
from exporter.base.threads import map_all
from exporter.storage.credentials import redact
from exporter.storage.filesystem import Storage
from tests.support import data, stores
from tests.support.lakes import NOTHING_FOUND, cli, flags, rows, steps_in


@pytest.fixture(
    params=["memory", "dir", *(pytest.param(s, marks=pytest.mark.slow) for s in ("moto", "gcs", "seaweedfs", "sftp"))]
)
def place(request, tmp_path):
    """A fresh folder's URL, with its options."""
    name = secrets.token_hex(4)
    if request.param in ("memory", "dir"):
        return f"memory://{name}" if request.param == "memory" else f"dir::file://{tmp_path}", {}
    if request.param == "sftp":
        return f"sftp://127.0.0.1{tmp_path}", request.getfixturevalue("sftp_server").options
    port = request.getfixturevalue(f"{request.param}_port")
    if request.param == "gcs":
        return f"gs://{stores.BUCKET}/{name}", stores.gcs_options(port)
    return f"s3://{stores.BUCKET}/{name}", stores.s3_options(port)


def test_export_rerun_query_compact_verify_and_drop(place, tmp_path):
    url, options = place
    lake = f"{url}/lake"

    def run(*arguments):
        return json.loads(cli(*arguments, *flags(options)).stdout)

    for last, new in ((2, 2), (2, 0), (5, 3)):
        if new:
            source = f"{url}/logs/train/{data.EVENTS}"
            data.write(tmp_path / "logs/train" / data.EVENTS, data.small_events(range(1, last + 1)))
            if not url.startswith(("dir::", "sftp:")):
                fs, path = fsspec.url_to_fs(source, **options)
                fs.pipe_file(path, data.small_events(range(1, last + 1)))
        summary = run("export", f"{url}/logs", lake, "--json")
        assert (summary["traces"], summary["duplicates"], bool(summary["bytes_read"])) == (new, 0, bool(new))
        assert summary["warnings"] == []
    assert run("compact", lake, "--json")["files_after"] == 7
    assert run("verify", lake, "--json") == {"ok": True, "files": 7} | NOTHING_FOUND
    assert run("query", lake, "SELECT run, sum(calls) AS n FROM top_ops GROUP BY 1", "--format=json") == [
        {"run": "train", "n": 5}
    ]
    assert run("status", lake, "--json")["runs"][0]["last_step"] == 5
    assert len(run("timeline", lake, "--step=2", "-o", "-")["traceEvents"]) == 3
    assert run("drop", lake, "--run=train", "--json")["rows"] == 35
    assert steps_in(lake, options) == []


@pytest.mark.slow
def test_source_and_lake_take_their_own_options(moto_port, gcs_port):
    s3, gcs = stores.s3_options(moto_port), stores.gcs_options(gcs_port)
    fsspec.filesystem("gs", **gcs).pipe_file(f"{stores.BUCKET}/two/step_4.pb", data.small_step(4))
    cli(
        "export",
        f"gs://{stores.BUCKET}/two/*.pb",
        f"s3://{stores.BUCKET}/two",
        *flags(gcs, "source"),
        *flags(s3, "lake"),
    )
    assert rows(f"s3://{stores.BUCKET}/two", "SELECT source FROM traces", s3) == [
        (f"gs://{stores.BUCKET}/two/step_4.pb",)
    ]


@pytest.mark.slow
def test_a_commit_to_gcs_carries_a_precondition(gcs_port, monkeypatch):
    # The emulator ignores preconditions, so the probe's answer is given for it.
    monkeypatch.setattr("exporter.storage.filesystem.Storage.has_exclusive_create", lambda *_: True)
    with stores.Proxy(gcs_port) as proxy:
        exporter.export(
            data.DATA / "cases", f"gs://{stores.BUCKET}/conditional", lake_options=stores.gcs_options(proxy.port)
        )
    conditional = [path for method, path, *_ in proxy.requests if "ifGenerationMatch=0" in path]
    assert len(conditional) == 3  # the lake's version, the commit and its publication
    assert b"00000001.json" in proxy.bodies[conditional[1]]


@pytest.mark.slow
def test_a_missing_bucket_or_permission_is_one_line(seaweedfs_port, logs, lake):
    good = stores.s3_options(seaweedfs_port)
    wrong = good | {"secret": "a-wrong-secret"}
    for arguments, cause in (
        (["export", "s3://absent/logs", lake, *flags(good)], "bucket"),
        (["query", "s3://absent/lake", "ops", *flags(good)], "not a lake"),
        (["export", f"s3://{stores.BUCKET}/x", lake, *flags(wrong)], "permission"),
        (["export", logs, f"s3://{stores.BUCKET}/x", *flags(wrong)], "permission"),
    ):
        (line,) = cli(*arguments, status=1).stderr.splitlines()
        assert cause in line
        assert "a-wrong-secret" not in line


@pytest.mark.slow
def test_a_missing_lake_bucket_is_not_created(moto_port, logs):
    assert (
        "no such bucket"
        in cli("export", logs, "s3://absent/lake", *flags(stores.s3_options(moto_port)), status=1).stderr
    )


def test_a_missing_extra_is_named(logs, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.setattr(sys.modules["fsspec.registry"], "registry", {})
    assert (
        "pip install 'steplake[s3]'" in cli("status", "s3://bucket/lake", *flags(stores.s3_options(1)), status=1).stderr
    )


class Vault(MemoryFileSystem):
    """Keeps a password in its paths, and quotes its token in errors."""

    protocol = "vault"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("vault://"))

    def unstrip_protocol(self, name):
        return f"vault://{name.lstrip('/')}"

    def cat_file(self, path, start=None, end=None):
        if path.endswith("2.pb"):
            raise PermissionError(f"{self.storage_options['token']} may not read vault:/{path}")
        return super().cat_file(path, start, end)


def test_credentials_reach_neither_messages_nor_the_lake(lake):
    fsspec.register_implementation("vault", Vault, clobber=True)
    for step in (1, 2):
        Vault().pipe_file(f"/me:hunter2@host/step_{step}.pb", data.small_step(step))
    result = cli("export", "vault://me:hunter2@host", lake, "--source-option=token=sesame", "--json", status=1)
    assert rows(lake, "SELECT run, source FROM traces") == [("host", "vault://host/step_1.pb")]
    everything = result.output + "".join(path.read_text() for path in lake.glob("_log/*/*"))
    assert "may not read" in everything
    assert "hunter2" not in everything
    assert "sesame" not in everything


@pytest.mark.parametrize("wrapper", ["", "dir::", "simplecache::"])
def test_a_filesystem_that_is_not_thread_safe_gets_one_call_at_a_time(wrapper):
    storage, calling, seen = Storage(f"{wrapper}memory://{secrets.token_hex(4)}"), set(), []

    def call(path):
        calling.add(path)
        time.sleep(0.01)
        seen.append(len(calling))
        calling.remove(path)

    map_all(lambda path: storage.call(path, call), "abcdefgh", 8)
    assert seen == [1] * 8


@pytest.mark.slow
def test_threaded_queries_through_fsspec_equal_the_local_answer(lake):
    nodes = [data.node(f"op{i % 997}", i, i % 89) for i in range(50_000)]
    for target in (lake, "memory://threaded"):
        with exporter.Writer(target, "run") as writer:
            for step in range(8):
                writer.add(data.stats(nodes), step)
    sql = "SELECT step, sum(hash(node_name, all_start_micros, all_end_rel_micros, exec_id)) FROM node_execs"
    sql += " GROUP BY 1 ORDER BY 1"
    db = exporter.connect("memory://threaded").execute("SET threads = 8; SET enable_external_file_cache = false")
    wanted = rows(lake, sql)
    for _ in range(40):
        assert db.sql(sql).fetchall() == wanted


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://id:abc/def@logs/a", "s3://logs/a"),
        ("http://host:80/a@b?token", "http://host:80/a@b"),
        ("abfs://c/x?sig=1", "abfs://c/x"),
        ("s3://logs/me@home/step_?.pb", "s3://logs/me@home/step_?.pb"),
    ],
)
def test_redaction(url, shown):
    assert redact(url) == shown


@pytest.mark.parametrize(
    ("error", "lacks_it"),
    [
        (OSError("the store hiccuped"), False),
        (OSError(errno.EIO, "a disk hiccuped, and the repair is not implemented"), False),
        (translate_boto_error(ClientError({"Error": {"Code": "SlowDown", "Message": "hiccuped"}}, "put")), False),
        (translate_boto_error(ClientError({"Error": {"Code": "NotImplemented", "Message": "no"}}, "put")), True),
        (translate_boto_error(ClientError({"Error": {"Code": "InvalidArgument", "Message": "no"}}, "put")), True),
        (HttpError({"code": 501, "message": "no"}), True),
        (NotImplementedError(), True),
    ],
)
def test_only_a_clear_refusal_turns_exclusive_create_off(error, lacks_it, logs, monkeypatch):
    write = MemoryFileSystem.pipe_file

    def pipe_file(fs, path, value, mode="overwrite"):
        if mode == "create":
            raise error
        write(fs, path, value)

    monkeypatch.setattr(MemoryFileSystem, "pipe_file", pipe_file)
    data.write(logs / "step_1.pb", data.small_step(1))
    lake = f"memory://{secrets.token_hex(4)}"
    result = cli("export", logs, lake, status=0 if lacks_it else 1)
    assert not Storage(lake).has_exclusive_create("") if lacks_it else "hiccuped" in result.stderr


def test_an_error_on_the_probe_does_not_prove_exclusive_create(monkeypatch):
    lake, write, probes = f"memory://{secrets.token_hex(4)}", MemoryFileSystem.pipe_file, []

    def ignoring_the_condition(fs, path, value, mode="overwrite"):
        write(fs, path, value)
        probes.append(path)
        if len(probes) == 2:
            raise translate_boto_error(ClientError({"Error": {"Code": "InternalError", "Message": "500"}}, "put"))

    monkeypatch.setattr(MemoryFileSystem, "pipe_file", ignoring_the_condition)
    with pytest.raises(exporter.SteplakeError, match="500"):
        Storage(lake).has_exclusive_create("")
    assert not Storage(lake).has_exclusive_create("")
    monkeypatch.undo()
    assert not Storage(lake).has_exclusive_create(""), "a job that has it must still race with those that lack it"
