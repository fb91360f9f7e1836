import subprocess
import sys

import exporter
from tests.support import data
from tests.support.flips import check_flips


def test_200_flips_in_the_benchmarks_lake(logs, lake, tmp_path):
    subprocess.run([sys.executable, data.ROOT / "tests/record/deep_model.py", "session", logs], check=True)
    assert exporter.export(logs, lake)["rows"]["node_execs"] > 1_000_000
    check_flips(lake, 200, tmp_path / "flipped.parquet")
