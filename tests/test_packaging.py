"""Installed outside the checkout, as users get it."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.data import EXAMPLES, ROOT


def run(*command, **options):
    return subprocess.run(
        [str(part) for part in command], check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.fixture
def source(tmp_path):
    """A clean copy, since a stale build/ would put deleted files back into a wheel."""
    copy = tmp_path / "source"
    for name in ("exporter", "protos", "queries", "schemas"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.mark.parametrize(("how", "wanted"), [("wheel", "c"), ("git", "c"), ("no compiler", "python")])
def test_an_install_runs_the_main_job(how, wanted, source, tmp_path):
    pip, site, requirement = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site", source
    if how == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
        (requirement,) = tmp_path.glob("steplake-*-abi3-*.whl")
    elif how == "git":
        for step in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm all"):
            run("git", *step.split(), cwd=source)
        requirement = f"git+{source.as_uri()}"
    compiler = {"CC": "false"} if how == "no compiler" else {}
    run(*pip, "install", "--no-deps", "--target", site, requirement, env=os.environ | compiler)
    assert {path.name for path in site.iterdir() if "dist-info" not in path.name} == {"bin", "exporter"}

    # Without the site module, the checkout's editable install cannot stand in for anything missing.
    libraries = [path for path in sys.path if path.endswith("site-packages")]
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *libraries])}}
    summary = json.loads(
        run(sys.executable, "-S", site / "bin/export-to-parquet", EXAMPLES, "lake", "--json", **outside)
    )
    assert (summary["decoder"], summary["traces"]) == (wanted, 16)
    run(sys.executable, "-S", site / "bin/steplake", "report", "lake", "--run=cnn", "-o", "report.html", **outside)
    assert "conv1/Conv2D" in (tmp_path / "report.html").read_text()
