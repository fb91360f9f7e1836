"""What a job costs, counted in requests."""

import queue
import threading
from unittest import mock

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import exporter
from exporter.lake.root import Lake
from tests.benchmarks import publishing
from tests.support import data, stores
from tests.support.lakes import cli


@pytest.mark.slow
def test_nothing_new_costs_the_same_after_10_commits_and_1000(moto_port, tmp_path):
    direct = fsspec.filesystem("s3", **stores.s3_options(moto_port))
    costs = []
    for commits in (10, 1000):
        # The history is made in memory, where commits are quick, and then copied to S3.
        history, root = f"memory://history{commits}", f"{stores.BUCKET}/history{commits}"
        with mock.patch.object(Lake, "publish", return_value=[]), exporter.Writer(history, "logs") as writer:
            for step in range(commits):
                writer.add(data.small_step(step), step)
                writer.flush()
        cli("compact", history, "--grace=0s")
        memory = fsspec.filesystem("memory")
        direct.pipe({f"{root}/lake/{path.split('/', 2)[2]}": memory.cat_file(path) for path in memory.find(history)})
        memory.rm(history, recursive=True)
        direct.pipe_file(f"{root}/logs/{data.EVENTS}", data.small_events([5000]))
        with stores.Proxy(moto_port) as proxy:
            for new in (1, 0):
                proxy.requests.clear()
                summary = exporter.export(
                    f"s3://{root}/logs", f"s3://{root}/lake", run="logs", storage_options=stores.s3_options(proxy.port)
                )
                assert summary["traces"] == new
        assert not [
            path
            for method, path, *_ in proxy.requests
            if method not in ("GET", "HEAD") or "tfevents" in path or ".parquet" in path
        ]
        costs.append(len(proxy.requests))
    assert costs[0] == costs[1] <= 15


class Gathering(MemoryFileSystem):
    """Answers no read until ten are waiting, which reading file by file would never bring about."""

    protocol = "gathering"
    gathered = threading.Event()
    reads = queue.SimpleQueue()

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("gathering://"))

    def cat_file(self, path, start=None, end=None):
        self.reads.put(path)
        if self.reads.qsize() >= 10:
            self.gathered.set()
        assert self.gathered.wait(30)
        return super().cat_file(path, start, end)


def test_small_files_are_fetched_at_once_and_with_one_request_each(lake):
    fsspec.register_implementation("gathering", Gathering, clobber=True)
    for step in range(200):
        Gathering().pipe_file(f"/many/step_{step}.pb", data.small_step(step))
    assert exporter.export("gathering://many", lake)["traces"] == Gathering.reads.qsize() == 200


@pytest.mark.slow
def test_compact_with_nothing_to_do_costs_one_request_a_run(moto_port, logs):
    lake = f"s3://{stores.BUCKET}/idle"
    with stores.Proxy(moto_port) as proxy:
        options = stores.s3_options(proxy.port)
        for runs in (1, 10):
            for run in range(runs):
                data.write(logs / f"{run}/step_1.pb", data.small_step(1))
            exporter.export(logs, lake, lake_options=options)
            exporter.compact(lake, storage_options=options)
            proxy.requests.clear()
            assert exporter.compact(lake, storage_options=options)["runs"] == runs
            assert len(proxy.requests) <= 7 + runs, proxy.requests


@pytest.mark.slow
def test_publishing_a_run_costs_the_same_in_a_larger_lake(moto_port):
    (few, idle), (many, _) = (publishing.requests_to_publish(moto_port, runs) for runs in (2, 40))
    assert few == many and idle <= 3
