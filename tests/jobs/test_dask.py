import fsspec
import pytest
from distributed import Client, LocalCluster

import exporter
from exporter.families import flatten_large
from exporter.jobs import batches, runs, source_feed
from tests.support import clusters, data, stores
from tests.support.clusters import LOCAL_ONLY
from tests.support.lakes import cli, every_row, globbed, steps_in

pytestmark = pytest.mark.slow


def assert_same_rows(lake, other):
    assert {folder.name for folder in lake.glob("[a-z]*/")} == {folder.name for folder in other.glob("[a-z]*/")}
    assert every_row(lake) == every_row(other)


@pytest.fixture(scope="module")
def s3_cluster(moto_port):
    with clusters.with_s3(moto_port) as cluster:
        yield cluster


@pytest.fixture
def bucket(moto_port, tmp_path):
    return fsspec.filesystem("s3", **stores.s3_options(moto_port)), f"s3://{stores.BUCKET}/{tmp_path.name}"


def test_two_worker_processes_give_the_rows_of_a_local_export(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 30_000)
    sources = [data.EXAMPLES, data.DATA / "xplane_tf", data.DATA / "tfdata"]
    exporter.export(sources, tmp_path / "local")
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOCAL_ONLY) as cluster, Client(cluster) as client:
        monkeypatch.chdir(tmp_path)  # which the workers do not follow
        assert exporter.export(sources, "dask", scheduler=cluster.scheduler_address)["ok"]
        with pytest.raises(exporter.SteplakeError, match="do not share"):
            exporter.export(data.EXAMPLES, "memory://unshared", scheduler=cluster.scheduler_address)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(executed.values()) >= 8
    assert_same_rows(tmp_path / "local", tmp_path / "dask")


def test_workers_read_their_own_sources(s3_cluster, moto_port, bucket, tmp_path):
    fs, url = bucket
    for source in (data.EXAMPLES, data.PROFILES):
        fs.put(str(source), f"{url}/{source.name}", recursive=True)
    local = exporter.export(url, tmp_path / "local", source_options=stores.s3_options(moto_port))
    remote, read_here = clusters.export_counting(s3_cluster, moto_port, url, tmp_path / "dask")
    assert read_here < 0.02 * fs.du(url)
    for key in ("ok", "sources", "runs", "rows", "problems"):
        assert remote[key] == local[key]
    assert remote["bytes_read"] >= local["bytes_read"]
    assert_same_rows(tmp_path / "local", tmp_path / "dask")
    assert clusters.export_counting(s3_cluster, moto_port, url, tmp_path / "dask")[0]["bytes_read"] == 0


def test_shares_resume_drop_repeats_and_report_as_a_local_export_does(
    s3_cluster, moto_port, bucket, tmp_path, monkeypatch
):
    def in_small_parts():
        batches.BATCH_BYTES, flatten_large.LARGE_BYTES, flatten_large.PIECE_BYTES = 2000, 50_000, 20_000

    (fs, url), events = bucket, b"".join(data.event(step, data.small_step(step)) for step in range(1, 31))
    monkeypatch.setattr(source_feed, "SHARE_BYTES", 1)
    monkeypatch.setattr(source_feed, "COMMIT_BYTES", 1000)
    options = {"source_options": stores.s3_options(moto_port)}
    fs.pipe_file(f"{url}/step_7.pb", data.small_step(7))
    fs.pipe_file(f"{url}/step_40.pb", data.cnn_steps()[10][:-9])
    fs.pipe_file(f"{url}/notes.txt", b"none")
    fs.put(str(next((data.PROFILES / "jax_faults").rglob("*.xplane.pb"))), f"{url}/vm.xplane.pb")
    with Client(s3_cluster) as client:
        client.run(in_small_parts)
        for size, replace in ((len(events) // 2, False), (len(events), False), (len(events), True)):
            if replace:
                fs.rm(f"{url}/step_40.pb")
            fs.pipe_file(f"{url}/{data.EVENTS}", events[:size])
            local = exporter.export(url, tmp_path / "local", replace=replace, **options)
            remote = exporter.export(
                url, tmp_path / "dask", replace=replace, scheduler=s3_cluster.scheduler_address, **options
            )
            for key in ("ok", "sources", "traces", "duplicates", "problems", "warnings"):
                assert remote[key] == local[key]
        client.restart()
    assert_same_rows(tmp_path / "local", tmp_path / "dask")
    assert steps_in(tmp_path / "dask") == list(range(1, 31)) and exporter.verify(tmp_path / "dask")["ok"]
    for file in sorted((tmp_path / "dask/xplane_events").rglob("*.parquet"))[::3]:
        file.unlink()
    assert exporter.repair(tmp_path / "dask", **options)["ok"]
    assert_same_rows(tmp_path / "local", tmp_path / "dask")


def test_a_share_that_is_read_again_and_then_gives_more_doubles_nothing(
    s3_cluster, moto_port, bucket, lake, monkeypatch
):
    (fs, url), refusals = bucket, [(403, "AccessDenied")]
    fs.pipe({f"{url}/{name}_step_{step}.pb": data.small_step(step) for name, step in (("f", 1), ("g", 2))})
    fs.pipe_file(f"{url}/{data.EVENTS}", events := data.small_events([1, 2, 3, 4]))
    monkeypatch.setattr(source_feed, "SHARE_BYTES", len(events))
    with stores.Proxy(moto_port) as proxy:
        proxy.refusal = lambda _, path: refusals.pop() if refusals and path.endswith("g_step_2.pb") else None
        options = {"source_options": stores.s3_options(proxy.port), "scheduler": s3_cluster.scheduler_address}
        assert exporter.export(url, lake, **options)["duplicates"] == 2
    assert steps_in(lake) == [1, 2, 3, 4] and not refusals


def test_a_file_that_nobody_can_read_fails_alone(s3_cluster, moto_port, bucket, lake):
    fs, url = bucket
    fs.pipe({f"{url}/{run}/step_1.pb": data.small_step(1) for run in ("closed", "open")})
    with stores.Proxy(moto_port) as proxy:
        proxy.refusal = lambda _, path: (403, "AccessDenied") if path.endswith("closed/step_1.pb") else None
        options = {"source_options": stores.s3_options(proxy.port), "scheduler": s3_cluster.scheduler_address}
        summary = exporter.export(url, lake, **options)
    assert (summary["warnings"], summary["sources"]["failed"], summary["traces"]) == ([], 1, 1)
    assert not list(lake.glob("_log/closed-*/*.json"))


def test_a_file_rewritten_after_the_probe_is_read_whole(s3_cluster, moto_port, bucket, lake, monkeypatch):
    (fs, url), run_all = bucket, runs.Exporting.run_all

    def write(name):
        nodes = [data.node(f"{name}{number}", number, 1) for number in range(10)]
        fs.pipe_file(f"{url}/step_1.pb", data.stats({data.CPU: nodes}).SerializeToString())

    write("old")
    monkeypatch.setattr(runs.Exporting, "run_all", lambda *given: (write("new"), run_all(*given)))
    exporter.export(url, lake, source_options=stores.s3_options(moto_port), scheduler=s3_cluster.scheduler_address)
    assert {row["node_name"][:3] for row in globbed(lake, "node_execs")} == {"new"}


def test_sources_that_workers_cannot_reach_are_read_for_them(moto_port, bucket, lake):
    fs, url = bucket
    fs.pipe({f"{url}/step_1.pb": data.small_step(1), f"{url}/new/{data.EVENTS}": b""})
    with stores.Proxy(moto_port) as closed, clusters.with_s3(closed.port) as cluster:
        closed.refusal = lambda *_: (403, "AccessDenied")
        summary, _ = clusters.export_counting(cluster, moto_port, url, lake)
    assert summary["ok"] and f"{url}: the Dask workers cannot read it, so this process did" in summary["warnings"]
    assert steps_in(lake) == [1]


def test_a_cluster_that_loses_its_workers_meets_the_deadline(lake, monkeypatch):
    with LocalCluster(n_workers=1, threads_per_worker=1, **LOCAL_ONLY) as cluster, Client(cluster) as client:
        write = batches.BatchWriter.write

        def without_workers(*arguments):
            client.retire_workers(list(client.nthreads()))
            cluster.scale(0)
            stores.wait_until(lambda: {0: "gone"}[len(client.nthreads())])
            return write(*arguments)

        monkeypatch.setattr(batches.BatchWriter, "write", without_workers)
        for _ in ("during the job", "before it"):
            said = cli("export", data.EXAMPLES, lake, "--scheduler", cluster.scheduler_address, "--timeout=4", status=1)
            assert "waiting for workers" in said.stderr and "had no worker for 4 s" in said.stderr
