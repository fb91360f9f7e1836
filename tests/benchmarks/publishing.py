"""The rows on publishing the Delta tables."""

import secrets
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import fsspec

import exporter
from exporter.lake.root import Lake
from tests.benchmarks.measure import row
from tests.support import data, stores
from tests.support.lakes import contents

# One process times both, since a tenth of a second is within the noise between two.
_TIMED_EXPORT = """
import atexit, time
start = time.perf_counter()
from exporter.cli import entry
from exporter.lake.root import Lake
def timed(*arguments, publish=Lake.publish):
    begun, errors = time.perf_counter(), publish(*arguments)
    atexit.register(lambda spent=time.perf_counter() - begun: print(spent / (time.perf_counter() - start - spent)))
    return errors
Lake.publish = timed
entry.export_to_parquet()
"""


def requests_during_publishing(port, job):
    with stores.Proxy(port) as proxy:
        counts = []

        def counted(*arguments, publish=Lake.publish):
            before, errors = len(proxy.requests), publish(*arguments)
            counts.append(len(proxy.requests) - before)
            return errors

        with mock.patch.object(Lake, "publish", counted):
            assert job(stores.s3_options(proxy.port))["ok"]
    return sum(counts)


def requests_to_publish(port, runs):
    """Return them for one new run in a lake of so many, and for an export with nothing new."""
    lake = f"{stores.BUCKET}/publishing{secrets.token_hex(4)}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for run in ["new", *(f"logs/{number}" for number in range(runs))]:
            data.write(folder / run / "step_1.pb", data.small_step(1))
        exporter.export(folder / "logs", folder / "lake")
        # Publishing reads no data file, so those need not be copied.
        logs = {path: content for path, content in contents(folder / "lake").items() if "run_key=" not in str(path)}
        direct = fsspec.filesystem("s3", **stores.s3_options(port))
        direct.pipe({f"{lake}/{path.relative_to(folder / 'lake')}": content for path, content in logs.items()})

        def export(options):
            return exporter.export(folder / "new", f"s3://{lake}", lake_options=options)

        return requests_during_publishing(port, export), requests_during_publishing(port, export)


def measure(inputs, scratch, rounds):
    commands = (
        [sys.executable, "-c", _TIMED_EXPORT, inputs.events, scratch / secrets.token_hex()] for _ in range(rounds)
    )
    share = statistics.median(float(subprocess.check_output(command).split()[-1]) for command in commands)
    row("Publishing, in the export of 1.2 million nodes", "Adds at most a tenth", f"Adds {share:.1%}", share <= 0.1)
    with stores.moto() as port:
        (few, _), (many, idle) = (requests_to_publish(port, runs) for runs in (10, 1000))
    row("Publishing, in an export with nothing new", "At most 3 requests", f"{idle} requests", idle <= 3)
    row(
        "Publishing one run into a lake of 1,000",
        "No more requests than into one of 10",
        f"{many} requests, against {few}",
        many <= few,
    )
