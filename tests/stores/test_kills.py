"""Real processes, killed with SIGKILL in the middle of their work."""

import random
import subprocess
import sys
import time
from contextlib import ExitStack

import fsspec
import pytest

import exporter
from exporter.lake.root import Lake
from tests.support import data, stores
from tests.support.lakes import rows

pytestmark = pytest.mark.slow

# The command line with small commits, which says when its imports are done.
JOB = """
import sys
from exporter.cli.main import steplake
from exporter.jobs import batches, source_feed
from exporter.lake.root import Lake
from exporter.sql.script import views_script
batches.BATCH_BYTES, source_feed.COMMIT_BYTES = 30_000, 50_000
views_script()  # or most kills would fall while it is made
prepare = Lake.prepare_store
Lake.prepare_store = lambda *arguments: (prepare(*arguments), print(flush=True))
steplake(sys.argv[1:])
"""


@pytest.mark.parametrize("store", ["local", "s3"])
def test_fifty_kills_lose_and_double_nothing(store, logs, lake, request):
    with ExitStack() as stack:
        options = direct = {}
        if store == "s3":
            port = request.getfixturevalue("seaweedfs_port")
            proxy = stack.enter_context(stores.Proxy(port, failure_rate=0.03))
            lake, options, direct = (
                f"s3://{stores.BUCKET}/kills",
                stores.s3_options(proxy.port),
                stores.s3_options(port),
            )
        flags = [f"--storage-option={key}={value}" for key, value in options.items()]

        def start(*arguments):
            return subprocess.Popen([sys.executable, "-c", JOB, *map(str, arguments), *flags], stdout=subprocess.PIPE)

        dice, blob, steps, kills = random.Random(0), data.cnn_steps()[10], 0, 0
        while kills < 50:
            with (logs / data.EVENTS).open("ab") as file:
                file.writelines(data.event(steps := steps + 1, blob) for _ in range(2))
            with start(*(["compact", lake] if steps > 8 and dice.random() < 0.25 else ["export", logs, lake])) as job:
                job.stdout.readline()
                time.sleep(dice.random() * (0.1 if store == "local" else 1.0))
                job.kill()
                assert job.wait() in (0, -9)
                kills += job.returncode == -9
        overlapping = [start("export", logs, lake), start("export", logs, lake)]
        assert [(job.communicate(), job.returncode)[1] for job in overlapping] == [0, 0]
        assert b"VIEW top_ops" in Lake(lake, direct).storage.read("views.sql")
        with start("compact", lake, "--grace=0s") as job:
            job.communicate()
        assert job.returncode == 0
        assert store == "local" or any(status == 503 for _, _, status, _ in proxy.requests)

    nodes = data.expected("cnn")["per_step"]["10"]["counts"]["nodes"]
    assert rows(lake, "SELECT step, count(*) FROM node_execs GROUP BY 1 ORDER BY 1", direct) == [
        (s + 1, nodes) for s in range(steps)
    ]
    found = exporter.verify(lake, storage_options=direct)
    fs, path = fsspec.url_to_fs(str(lake), **direct)
    assert found["ok"]
    (state,) = Lake(lake, direct).states().values()
    assert len([name for name in fs.find(path) if "/run_key=" in name]) == found["files"] + len(state.kept)
