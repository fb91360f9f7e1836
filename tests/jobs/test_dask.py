import pytest
from distributed import Client, LocalCluster

import exporter
from exporter.jobs import batches
from tests.support import data, stores
from tests.support.lakes import cli, globbed

LOCAL_ONLY = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


@pytest.mark.slow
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
    for folder in (tmp_path / "local").glob("[a-z]*/"):
        local, dask = (sorted(map(repr, globbed(tmp_path / name, folder.name))) for name in ("local", "dask"))
        assert local == dask


@pytest.mark.slow
def test_a_cluster_that_loses_its_workers_meets_the_deadline(lake, monkeypatch):
    with LocalCluster(n_workers=1, threads_per_worker=1, **LOCAL_ONLY) as cluster, Client(cluster) as client:
        finish = batches.BatchWriter.finish

        def without_workers(writer):
            client.retire_workers(list(client.nthreads()))
            cluster.scale(0)
            stores.wait_until(lambda: {0: "gone"}[len(client.nthreads())])
            return finish(writer)

        monkeypatch.setattr(batches.BatchWriter, "finish", without_workers)
        for _ in ("during the job", "before it"):
            said = cli("export", data.EXAMPLES, lake, "--scheduler", cluster.scheduler_address, "--timeout=4", status=1)
            assert "waiting for workers" in said.stderr and "had no worker for 4 s" in said.stderr
