import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import exporter
from exporter.lake.root import Lake
from exporter.sql.snapshot import Snapshot
from tests.support import data, stores

stores.forbid_lookups()
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# These import what only the group test-slow installs.
SLOW_MODULES = ("engines", "stores", "jobs/test_dask.py", "analysis/test_report_in_browser.py")


def needs_slow_group(path):
    return any(path.is_relative_to(Path(__file__).parent / name) for name in SLOW_MODULES)


def pytest_ignore_collect(collection_path, config):
    return (config.option.markexpr == "not slow" and needs_slow_group(collection_path)) or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The third-party traces are large, and `make test` should take as long with them as without."""
    cases = Counter()
    for item in items:
        cases[item.function] += 1
        quick = item.get_closest_marker("quick_cases")
        is_further_case = quick and cases[item.function] > quick.args[0]
        if is_further_case or "public_traces" in item.fixturenames or needs_slow_group(item.path):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture(params=["c", "python"])
def decoder(request, monkeypatch):
    monkeypatch.setenv("STEPLAKE_DECODER", request.param)
    return request.param


@pytest.fixture
def lake_of(lake):
    """Write messages as steps 1, 2, ... of one run, and return a snapshot of the lake."""

    def build(*messages, run="run"):
        with exporter.Writer(lake, run) as writer:
            for step, message in enumerate(messages, 1):
                writer.add(message, step)
        return Snapshot(Lake(lake))

    return build


@pytest.fixture(scope="session")
def recorded_lake(tmp_path_factory):
    path = tmp_path_factory.mktemp("recorded")
    for name in data.SESSIONS:
        assert exporter.export(data.events_folder(name), path, run=name)["ok"]
    for name in ("gate", "tfdata", "tfdata_tf25", "xplane_tf", "xplane_jax", "tf2"):
        assert exporter.export(data.DATA / name, path, run=name)["ok"]
    for case in (data.DATA / "cases").iterdir():
        assert exporter.export(case, path, run=case.stem)["ok"]
    return path


@pytest.fixture(scope="session")
def recorded(recorded_lake):
    return Snapshot(Lake(recorded_lake))


@pytest.fixture(scope="session")
def cases_lake(tmp_path_factory):
    """Written profiles, and recorded ones with planted faults."""
    lake = tmp_path_factory.mktemp("cases")
    for folder in (data.DATA / "profile_cases", data.DATA / "planted", data.PROFILES):
        for case in folder.iterdir():
            assert exporter.export(case / "train" if (case / "train").exists() else case, lake, run=case.stem)["ok"]
    return lake


@pytest.fixture(scope="session")
def models_lake(tmp_path_factory):
    lake = tmp_path_factory.mktemp("models")
    for folder in (data.DATA / "models").iterdir():
        exporter.export(folder / "vm.xplane.pb.gz", lake, run=folder.name, labels={"scans": str("scan" in folder.name)})
    return lake


@pytest.fixture(scope="session")
def history_lake(tmp_path_factory):
    """Recorded runs that repeat one another, beside those with planted faults."""
    lake = tmp_path_factory.mktemp("history")
    assert exporter.export([data.DATA / "history", data.DATA / "planted", data.PROFILES], lake)["ok"]
    return lake


@pytest.fixture(scope="session")
def public_traces():
    if "STEPLAKE_PUBLIC_TRACES" not in os.environ:
        pytest.skip("STEPLAKE_PUBLIC_TRACES is not set")
    return Path(os.environ["STEPLAKE_PUBLIC_TRACES"])


@pytest.fixture(scope="session")
def public_export(public_traces, tmp_path_factory):
    return exporter.export(public_traces, tmp_path_factory.mktemp("public"))


@pytest.fixture(scope="session")
def public(public_export):
    return Snapshot(Lake(public_export["lake"]))


@pytest.fixture(scope="session")
def tool():
    def find(name):
        if not shutil.which(name):
            (pytest.fail if os.environ.get("STEPLAKE_REQUIRE_TOOLS") else pytest.skip)(f"{name} is not installed")
        return shutil.which(name)

    return find


@pytest.fixture(scope="session")
def moto_port():
    with stores.moto() as port:
        yield port


@pytest.fixture(scope="session")
def gcs_port(tmp_path_factory):
    with stores.gcs_emulator(tmp_path_factory.mktemp("gcs")) as port:
        yield port


@pytest.fixture(scope="session")
def seaweedfs_port(tool, tmp_path_factory):
    tool("weed")
    with stores.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as port:
        yield port


@pytest.fixture
def sftp_server():
    from tests.support import sftp

    with sftp.Server() as server:
        yield server
