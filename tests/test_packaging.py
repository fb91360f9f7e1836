"""The sdist, the wheel and the other ways to install."""

import json
import re
import sys
import tarfile
import tomllib
import zipfile

import pytest

from tests.support.data import EXAMPLES, ROOT
from tests.support.installs import Install, copy_tree, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    tree = copy_tree(tmp_path_factory.mktemp("dist") / "tree")
    run("make", "wheel", f"VENV={sys.prefix}", "-o", f"{sys.prefix}/wheel.stamp", cwd=tree)
    return tree / "dist"


def check_main_job(install, decoder):
    assert {path.name for path in install.site.iterdir() if not path.name.startswith("steplake")} == {"bin", "exporter"}
    summary = json.loads(install.python(install.site / "bin/export-to-parquet", EXAMPLES, "lake", "--json"))
    assert (summary["decoder"], summary["traces"]) == (decoder, 16)
    assert "conv1/Conv2D" in install.steplake("report", "lake", "--run=cnn", "-o", "-")


def test_the_wheel_is_manylinux_and_runs_the_c_code(dist, tmp_path):
    (wheel,) = dist.glob("*.whl")
    assert "-cp311-abi3-manylinux" in wheel.name
    built = {name.rpartition("/")[2] for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".so")}
    assert built == {"_loops.abi3.so", *(f"_{source.stem}.abi3.so" for source in (ROOT / "exporter").rglob("*.c"))}
    check_main_job(Install(wheel, tmp_path / "site", CC="false"), "c")


def test_the_sdist_holds_what_the_readme_needs(dist, tmp_path):
    (sdist,) = dist.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    assert {str(path.relative_to(tmp_path / "tree")) for path in copy_tree(tmp_path / "tree").rglob("*.*")} <= held
    assert {
        "Makefile",
        "examples/logs",
        "examples/profiles",
        *re.findall(r"\((docs/[\w.]+)", (ROOT / "README.md").read_text()),
    } <= held


@pytest.mark.parametrize(("compiler", "decoder"), [({}, "c"), ({"CC": "false"}, "python")])
def test_an_install_from_the_sdist(compiler, decoder, dist, tmp_path):
    check_main_job(Install(next(dist.glob("*.tar.gz")), tmp_path / "site", PIP_NO_CACHE_DIR="1", **compiler), decoder)


def test_an_install_from_a_git_url(tmp_path):
    tree = copy_tree(tmp_path / "tree")
    for command in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "--message=All"]):
        run("git", *command, cwd=tree)
    check_main_job(Install(f"git+{tree.as_uri()}", tmp_path / "site"), "c")


def test_the_main_job_runs_on_the_lowest_versions_allowed(dist, tmp_path):
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lowest = [re.sub(r">=([\d.]+)", r"==\1", need, count=1) for need in needs]
    assert all("==" in need for need in lowest)
    run(sys.executable, "-m", "venv", tmp_path)
    run(tmp_path / "bin/pip", "install", "--quiet", *lowest, next(dist.glob("*.whl")))
    sources = [EXAMPLES, ROOT / "examples/profiles", ROOT / "tests/data/pytorch/slow_loader"]
    assert json.loads(run(tmp_path / "bin/export-to-parquet", *sources, tmp_path / "lake", "--json"))["ok"]

    def steplake(command, *flags):
        return run(tmp_path / "bin/steplake", command, tmp_path / "lake", *flags)

    assert "1. Compiling" in steplake("explain", "--run=jax_faults")
    assert "1. Waiting for input" in steplake("explain", "--run=slow_loader")
    assert "conv1/Conv2D" in steplake("query", "top_ops", "--run=cnn")
    assert "The slowest step" in steplake("report", "--run=jax_faults", "--against=jax_clean", "-o-")
    steplake("verify")


def test_free_threaded_python_runs_the_c_code_without_the_gil(dist, tool, tmp_path):
    """DuckDB publishes no wheel for it, so only exporting is tried."""
    run(tool("python3.14t"), "-m", "venv", tmp_path)
    python = tmp_path / "bin/python"
    run(python, "-m", "pip", "install", "--quiet", "click", "fsspec", "google-crc32c", "protobuf", "pyarrow")
    run(python, "-m", "pip", "install", "--quiet", "--no-deps", next(dist.glob("*.tar.gz")))
    code = "import sys, exporter; s = exporter.export(*sys.argv[1:]); print(s['decoder'], s['traces'])"
    shown = run(python, "-I", "-c", f"{code}; print(sys._is_gil_enabled())", EXAMPLES, "lake", cwd=tmp_path)
    assert shown.split() == ["c", "16", "False"]
