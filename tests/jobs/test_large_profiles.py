"""A large profile has one step's rows in several files. Whatever works on files must still keep each row once."""

import shutil

import pytest

import exporter
from exporter.families import flatten_large
from tests.support import data
from tests.support.lakes import data_files, every_row, rows


@pytest.fixture
def profile(logs):
    steps = [("train", n * 10**5, 10**5, {"step_num": n}) for n in range(3)]
    starts = range(10, 3 * 10**5, 500)
    launches = [("cuLaunchKernel", at, 50, {"correlation_id": at}) for at in starts]
    calls = [(f"$a.py:{at % 7} f", at + 100, 90, {}) for at in starts]
    planes = {"/device:GPU:0": {"Stream #1": launches}, "/host:CPU": {"main": steps + launches, "python": calls}}
    return data.write(logs / "vm.xplane.pb", data.profile(planes).SerializeToString())


@pytest.fixture
def wanted(profile, logs, tmp_path, monkeypatch):
    """Its rows if it is read whole. From here on, it is large."""
    exporter.export(logs, tmp_path / "whole")
    monkeypatch.setattr(flatten_large, "LARGE_BYTES", 1000)
    monkeypatch.setattr(flatten_large, "PIECE_BYTES", 3000)
    return every_row(tmp_path / "whole")


@pytest.mark.parametrize("per_partition", [None, 1])
@pytest.mark.quick_cases(1)
def test_it_is_exported_once_and_compacted(per_partition, wanted, logs, lake, tmp_path):
    exporter.export(logs, lake, steps_per_partition=per_partition)
    assert len(data_files(lake, "xplane_events")) > 10
    assert every_row(lake) == wanted
    shutil.copy(logs / "vm.xplane.pb", data.write(logs / "plugins/profile/again/vm.xplane.pb", b""))
    assert exporter.export(logs, lake)["traces"] == 0
    exporter.compact(lake)
    assert len(data_files(lake, "xplane_events")) == 2
    assert every_row(lake) == wanted
    assert rows(lake, "FROM step_causes ORDER BY ALL") == rows(tmp_path / "whole", "FROM step_causes ORDER BY ALL")


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("table", ["xplane_events", "xplane_event_stats", "xplane_host_spans"])
def test_lost_files_are_restored(table, wanted, logs, lake):
    exporter.export(logs, lake)
    files = data_files(lake, table)
    for path in files[1::3]:
        path.unlink()
    assert exporter.repair(lake)["ok"]
    assert every_row(lake) == wanted


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("also_lost", [0, 1])
def test_a_lost_log_is_rebuilt_beside_the_files_of_a_job_that_cut_elsewhere(also_lost, wanted, logs, lake, tmp_path):
    exporter.export(logs, lake)
    for path in data_files(lake, "xplane_events")[:also_lost]:
        path.unlink()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flatten_large, "PIECE_BYTES", 4100)
        exporter.export(logs, tmp_path / "dead")
    for path in data_files(tmp_path / "dead", "*")[1::2]:
        if "step_from=0" not in str(path):
            shutil.copy(path, data.write(lake / path.relative_to(tmp_path / "dead"), b""))
    shutil.rmtree(lake / "_log")
    assert exporter.repair(lake)["ok"]
    exporter.compact(lake)  # which deletes the files that were not taken back
    assert every_row(lake) == wanted
