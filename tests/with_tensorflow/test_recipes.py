"""The recipes of docs/recording.md, each with only the packages that it names, and other fresh recordings."""

import json
import re
import subprocess
import sys
from functools import cache
from importlib.metadata import version

import pytest

import exporter
from tests.support.data import ROOT
from tests.support.installs import copy_tree, run
from tests.support.lakes import cli, rows

RECIPES = {
    title: (tuple(packages.split()), code)
    for title, packages, code in re.findall(
        r"(?s)## ([^\n]*)\n.*?```python\n# pip install ([^\n]*)\n(.*?)```", (ROOT / "docs/recording.md").read_text()
    )
}
# The same TensorFlow without its GPU code, and this tree.
REQUIREMENTS = {"tensorflow": f"tensorflow-cpu=={version('tensorflow-cpu')}", "jax": f"jax=={version('jax')}"}
REQUIREMENTS["torch"] = f"torch=={version('torch').partition('+')[0]}"
STEPS_WITH_OPS = "SELECT count(*) FROM step_summary WHERE op_count > 0"
ANSWERS = {
    "Keras": (STEPS_WITH_OPS, 10),
    "tf.profiler": (STEPS_WITH_OPS, 10),
    "JAX": (STEPS_WITH_OPS, 10),
    "PyTorch": ("SELECT count(*) FROM step_summary WHERE flops > 0 AND peak_bytes > 0", 10),
    "A Session, into an event file": (STEPS_WITH_OPS, 10),
    "A Session, straight into the lake": (
        f"SELECT ({STEPS_WITH_OPS}) + count(*) FROM devices WHERE device = 'CPU:0'",
        11,
    ),
    "The device list": ("SELECT count(*) FROM device_inventory WHERE device = 'CPU:0'", 1),
    "A tf.data model": ("SELECT count(*) FROM tfdata_bottlenecks WHERE rank = 1", 3),
    "Single NodeExecStats, MemoryStats or model nodes": ("SELECT count(*) FROM ops", 2),
}


@pytest.fixture(scope="module")
def python_with(tmp_path_factory):
    @cache
    def python(packages):
        """A new environment with the last package, which also sees that of the packages before it."""
        folder = tmp_path_factory.mktemp("environment")
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        if packages[:-1]:
            (earlier,) = python(packages[:-1]).parents[1].glob("lib/*/site-packages")
            (next(folder.glob("lib/*/site-packages")) / "earlier.pth").write_text(str(earlier))
        last = (
            copy_tree(folder / "tree") if packages[-1] == "steplake" else REQUIREMENTS.get(packages[-1], packages[-1])
        )
        run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet", "--no-compile", last)
        return folder / "bin/python"

    return python


@pytest.mark.parametrize("title", ANSWERS)
def test_recipe(title, python_with, logs, lake):
    assert RECIPES.keys() == ANSWERS.keys()
    packages, code = RECIPES[title]
    run(python_with(packages), "-I", "-c", code, cwd=logs.parent)
    assert exporter.export(logs, lake, kind="node_exec_stats" if title.startswith("Single") else None)["ok"]
    sql, wanted = ANSWERS[title]
    assert rows(lake, sql) == [(wanted,)]


def test_a_jax_loop_that_runs_ahead_on_two_devices(logs, lake):
    run(sys.executable, ROOT / "tests/record/jax_collectives.py", logs)
    exporter.export(logs, lake)
    found = rows(lake, "SELECT step, list(op_type ORDER BY op_type) FROM ops WHERE role = 'collective' GROUP BY 1")
    assert sorted(row for row in found if row[0] is not None) == [
        (step, ["ppermute"] * 2 + ["psum_invariant"] * 2) for step in range(6)
    ]


def test_compare_finds_a_regression_planted_in_a_keras_model(logs, lake):
    for name, window in (("base", 2), ("slower", 21)):
        subprocess.run([sys.executable, ROOT / "tests/record/keras_pool.py", logs / name, str(window)], check=True)
    exporter.export(logs, lake)
    result = json.loads(cli("compare", lake, "base/train", "slower/train", "--json", status=3).stdout)
    assert "smooth" in result["regressions"][0]["op_name"]
