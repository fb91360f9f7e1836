"""The recipes of docs/recording.md, and the gate on fresh recordings."""

import json
import re
import subprocess
import sys

import pytest

import exporter
from tests.support.data import ROOT
from tests.support.lakes import cli, rows

RECIPES = dict(re.findall(r"(?s)## ([^\n]*)\n.*?```python\n(.*?)```", (ROOT / "docs/recording.md").read_text()))
STEPS_WITH_OPS = "SELECT count(*) FROM step_summary WHERE op_count > 0"
ANSWERS = {
    "Keras": (STEPS_WITH_OPS, 10),
    "tf.profiler": (STEPS_WITH_OPS, 10),
    "JAX": (STEPS_WITH_OPS, 10),
    "A Session, into an event file": (STEPS_WITH_OPS, 10),
    "A Session, straight into the lake": (
        f"SELECT ({STEPS_WITH_OPS}) + count(*) FROM devices WHERE device = 'CPU:0'",
        11,
    ),
    "The device list": ("SELECT count(*) FROM device_inventory WHERE device = 'CPU:0'", 1),
    "A tf.data model": ("SELECT count(*) FROM tfdata_bottlenecks WHERE rank = 1", 3),
    "Single NodeExecStats, MemoryStats or model nodes": ("SELECT count(*) FROM ops", 2),
}


@pytest.mark.parametrize("title", RECIPES)
def test_recipe(title, logs, lake):
    subprocess.run([sys.executable, "-c", RECIPES[title]], cwd=logs.parent, check=True)
    assert exporter.export(logs, lake, kind="node_exec_stats" if title.startswith("Single") else None)["ok"]
    sql, wanted = ANSWERS[title]
    assert rows(lake, sql) == [(wanted,)]


def test_compare_finds_a_regression_planted_in_a_keras_model(logs, lake):
    for run, window in (("base", 2), ("slower", 21)):
        subprocess.run([sys.executable, ROOT / "tests/record/keras_pool.py", logs / run, str(window)], check=True)
    exporter.export(logs, lake)
    result = json.loads(cli("compare", lake, "base/train", "slower/train", "--json", status=3).stdout)
    assert "smooth" in result["regressions"][0]["op_name"]
