"""Dask on 127.0.0.1."""

import json
import os
import subprocess

from distributed import LocalCluster

from tests.support import stores
from tests.support.lakes import script

LOCAL_ONLY = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


def _reaching(port):
    return stores.NO_LOOKUPS | {"FSSPEC_S3": json.dumps(stores.s3_options(port))}


def with_s3(port):
    """Two worker processes, with an endpoint of their own, so that a proxy can count what others read."""
    # fsspec reads its environment on import, which may come before Dask has set it.
    setup = f"import fsspec.config\nfsspec.config.conf['s3'] = {stores.s3_options(port)!r}\n"
    return LocalCluster(n_workers=2, threads_per_worker=1, env=stores.NO_LOOKUPS, preload=[setup], **LOCAL_ONLY)


def export_counting(cluster, port, *arguments):
    """Return the summary of an export, and the bytes that its own process got from S3."""
    command = [script("export-to-parquet"), *arguments, "--json", "--scheduler", cluster.scheduler_address]
    with stores.Proxy(port) as proxy:
        printed = subprocess.run(command, env=os.environ | _reaching(proxy.port), stdout=subprocess.PIPE, check=False)
    return json.loads(printed.stdout), sum(size for *_, size in proxy.requests)
