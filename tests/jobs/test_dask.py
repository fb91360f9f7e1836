import pytest
from distributed import Client, LocalCluster

import exporter
from exporter.jobs import batches
from tests.support import data
from tests.support.lakes import globbed


@pytest.mark.slow
def test_two_worker_processes_give_the_rows_of_a_local_export(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 30_000)
    sources = [data.EXAMPLES, data.DATA / "xplane_tf", data.DATA / "tfdata"]
    exporter.export(sources, tmp_path / "local")
    local_only = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local_only) as cluster, Client(cluster) as client:
        monkeypatch.chdir(tmp_path)  # which the workers do not follow
        assert exporter.export(sources, "dask", scheduler=cluster.scheduler_address)["ok"]
        with pytest.raises(exporter.SteplakeError, match="do not share"):
            exporter.export(data.EXAMPLES, "memory://unshared", scheduler=cluster.scheduler_address)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(executed.values()) >= 8
    for folder in (tmp_path / "local").glob("[a-z]*/"):
        local, dask = (sorted(map(repr, globbed(tmp_path / name, folder.name))) for name in ("local", "dask"))
        assert local == dask
