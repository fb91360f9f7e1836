"""Keys, URLs and folders with names that mean something to fsspec, a URL parser or DuckDB."""

import gzip
import secrets
import shutil
import subprocess

import fsspec
import pytest

import exporter
from tests.support import data, stores
from tests.support.lakes import cli, rows, script, steps_in

KEYS = ["/step_1.pb", "/other/step_2.pb", "a//b/step_3.pb", "step_4.pb?x=1", "step_4.pb?x=2", "c?x=1/step_6.pb"]


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["s3", "gs"])
def test_odd_keys_are_exported(protocol, request, lake):
    with stores.Proxy(request.getfixturevalue("moto_port" if protocol == "s3" else "gcs_port")) as proxy:
        options = (stores.s3_options if protocol == "s3" else stores.gcs_options)(proxy.port)
        source = f"{protocol}://{stores.BUCKET}/{secrets.token_hex(4)}/logs"
        for number, key in enumerate(KEYS, 1):
            fsspec.filesystem(protocol, **options).pipe_file(f"{source}/{key}", data.small_step(number))
        summary = exporter.export(source, lake, source_options=options)
        assert (summary["ok"], summary["warnings"]) == (True, [])
        assert all(f"/{stores.BUCKET}" in path for _, path, *_ in proxy.requests)
        assert exporter.export(source, lake, source_options=options)["sources"]["unchanged"] == len(KEYS)
    runs = ["logs", "other", "a/b", "logs", "logs", "c?x=1"]
    found = rows(lake, "SELECT run, source FROM traces JOIN ops USING (run, trace_id) ORDER BY op_name")
    assert found == [(run, f"{source}/{key}") for run, key in zip(runs, KEYS, strict=True)]


@pytest.mark.slow
def test_a_key_that_s3fs_cannot_address_is_an_error(moto_port, lake):
    options, key = stores.s3_options(moto_port), f"{secrets.token_hex(4)}/step_1.pb?versionId=3"
    fsspec.filesystem("s3", **options).call_s3("put_object", Bucket=stores.BUCKET, Key=key, Body=data.small_step(1))
    summary = exporter.export(f"s3://{stores.BUCKET}/{key.partition('/')[0]}", lake, source_options=options)
    assert not summary["ok"] and "rename this object" in summary["problems"][0]["message"]


@pytest.mark.slow
def test_a_gcs_object_with_a_content_encoding(gcs_port, lake):
    path = f"{stores.BUCKET}/{secrets.token_hex(4)}/{data.EVENTS}"
    with stores.Proxy(gcs_port) as proxy:
        # GCS serves such an object as it is stored, with this header, to a client that accepts gzip.
        proxy.added_headers = lambda url: {"content-encoding": "gzip"} if "alt=media" in url else {}
        options = stores.gcs_options(proxy.port)
        saved = gzip.compress(b"".join(data.event(step, data.cnn_steps()[10]) for step in range(80)), 1)
        assert len(saved) > 2**16
        fsspec.filesystem("gs", **options).pipe_file(path, saved, fixed_key_metadata={"content_encoding": "gzip"})
        for source in (path, path.rpartition("/")[0]):
            summary = exporter.export(f"gs://{source}", lake, source_options=options, replace=True)
            assert (summary["problems"], summary["traces"]) == ([], 80)


@pytest.mark.parametrize(("query", "words"), [("sig=hunter2", "no such file"), ("expired=hunter2", "403")])
def test_a_signed_url_that_fails_is_the_one_named(query, words, logs, lake):
    with stores.web_server(logs) as url:
        (problem,) = exporter.export(f"{url}/gone/step_1.pb?{query}", lake)["problems"]
    assert problem["source"] == f"{url}/gone/step_1.pb" and words in problem["message"]
    assert "hunter2" not in problem["message"] and url not in problem["message"]


@pytest.mark.parametrize("prefix", ["", "file://", "memory://"])
def test_two_colons_are_part_of_a_name(prefix, tmp_path):
    source, lake = f"{prefix}{tmp_path}/model::v2", f"{prefix}{tmp_path}/a::b/lake"
    data.write(tmp_path / "model::v2/step_1.pb", data.small_step(1))
    fsspec.filesystem("memory").pipe_file(f"{tmp_path}/model::v2/step_1.pb", data.small_step(1))
    assert exporter.export(source, lake)["ok"]
    assert rows(lake, "SELECT run, step FROM ops") == [("model::v2", 1)]
    assert (tmp_path / "a::b/lake").exists() == (prefix != "memory://")


def by_views_sql(lake):
    script_text = f"SET VARIABLE lake = '{lake}';\n{(lake / 'views.sql').read_text()}\nSELECT step FROM ops ORDER BY 1;"
    done = subprocess.run(
        [script("duckdb"), "-bail", "-csv", "-noheader"], input=script_text, capture_output=True, text=True
    )
    return done.stderr if done.returncode else list(map(int, done.stdout.split()))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a\\b", "a\\b[1]*", "a::b"])
def test_views_sql_wherever_the_lake_is(name, logs, tmp_path):
    lake = tmp_path / name / "lake"
    for step in (1, 2):
        exporter.export(data.write(logs / f"step_{step}.pb", data.small_step(step)), lake)
        assert by_views_sql(lake) == steps_in(lake) == [1, 2][:step]
    exporter.compact(lake)
    assert by_views_sql(lake) == [1, 2]


@pytest.mark.slow
def test_views_sql_says_what_to_do_after_a_move_to_a_path_with_a_backslash(logs, lake, tmp_path):
    exporter.export(data.write(logs / "step_1.pb", data.small_step(1)), lake)
    exporter.compact(lake)
    moved = shutil.move(lake, tmp_path / "a\\b")
    assert "compact it once" in by_views_sql(moved)
    cli("compact", moved)
    assert by_views_sql(moved) == [1]
