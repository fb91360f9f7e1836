"""A file that exhausts memory holds up nothing else."""

import subprocess
import sys

import pytest

import exporter
from exporter.jobs import task
from tests.support import data
from tests.support.lakes import cli, steps_in

# The command line, in a container that kills it once a message of step 2 has taken 300 MB.
JOB = """
import os, sys, time
from exporter.cli.main import steplake
from exporter.jobs import runs, task
runs.LARGE_BYTES = 2**20
flatten = task.flatten_batch
def hungry(run, messages, *further):
    if any(message.step == 2 for message in messages):
        held = b"x" * 300_000_000
        time.sleep(1)
        os.kill(os.getpid(), 9)
    return flatten(run, messages, *further)
task.flatten_batch = hungry
steplake(sys.argv[1:])
"""


@pytest.fixture
def sources(logs):
    for name, step in (("a", 1), ("a", 3), ("b", 4)):
        data.write(logs / f"{name}/step_{step}.pb", data.small_step(step))
    data.write(logs / "a/step_2.pb", data.stats([data.node("x" * 2**20, 0, 5)]).SerializeToString())
    return logs


def job(*arguments):
    return subprocess.run([sys.executable, "-c", JOB, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize(("flags", "wanted"), [([], [1, 3, 4]), (["--replace"], [4])])
def test_it_fails_by_name(flags, wanted, sources, lake, monkeypatch):
    flatten = task.flatten_batch

    def hungry(run, messages, *further):
        if any(message.step == 2 for message in messages):
            raise MemoryError
        return flatten(run, messages, *further)

    monkeypatch.setattr(task, "flatten_batch", hungry)
    assert "a/step_2.pb: there is not enough memory" in cli("export", sources, lake, *flags, status=1).stderr
    assert steps_in(lake) == wanted


@pytest.mark.slow
def test_a_kill_holds_up_no_smaller_file_and_bars_none(sources, lake):
    for step in (5, 6, 7):
        data.write(sources / f"a/step_{step}.pb", data.small_step(step))
        assert job("export", sources, lake).returncode == -9
        assert steps_in(lake) == [1, 3, 4, *range(5, step + 1)]
    assert exporter.export(sources, lake)["ok"]
    assert steps_in(lake) == [1, 2, 3, 4, 5, 6, 7]
