"""A file that exhausts memory holds up nothing else."""

import gzip
import json
import subprocess
import sys

import pytest

import exporter
from exporter.jobs import task
from tests.support import data
from tests.support.lakes import cli, steps_in

# The command line, in a container that ends it when a message of step 2 has taken 300 MB.
JOB = """
import os, sys, time
from exporter.cli.main import steplake
from exporter.jobs import task
flatten = task.flatten_batch
def hungry(run, messages, *further):
    if any(message.step == 2 for message in messages):
        held = b"x" * int(sys.argv[1])
        time.sleep(1)
        os.kill(os.getpid(), 9)
    return flatten(run, messages, *further)
task.flatten_batch = hungry
steplake(sys.argv[2:])
"""


@pytest.fixture
def sources(logs):
    for name, step in (("a", 1), ("a", 3), ("b", 4)):
        data.write(logs / f"{name}/step_{step}.pb", data.small_step(step))
    data.write(logs / "a/step_2.pb", data.stats([data.node("x" * 2**20, 0, 5)]).SerializeToString())
    return logs


def job(taken, *arguments):
    return subprocess.run([sys.executable, "-c", JOB, str(taken), *map(str, arguments)], capture_output=True, text=True)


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
    assert not list(lake.glob("_log/*/*.note"))


@pytest.mark.slow
def test_also_after_the_job_was_killed(sources, lake):
    assert job(300_000_000, "export", sources, lake).returncode == -9
    second = job(300_000_000, "export", sources, lake)
    assert (second.returncode, "step_2.pb" in second.stderr, steps_in(lake)) == (-9, True, [1, 3, 4])
    data.write(sources / "a/step_5.pb", data.small_step(5))
    third = job(300_000_000, "export", sources, lake, "--json")
    (problem,) = json.loads(third.stdout)["problems"]
    assert (third.returncode, problem["source"]) == (1, str(sources / "a/step_2.pb"))
    exporter.repair(lake)
    assert exporter.export(sources, lake)["ok"]
    assert steps_in(lake) == [1, 2, 3, 4, 5]


@pytest.mark.slow
def test_kills_for_other_reasons_blame_no_file(sources, lake):
    large = sources / "a/step_2.pb"
    data.write(sources / "a/step_2.pb.gz", gzip.compress(large.read_bytes()))
    large.unlink()
    assert [job(0, "export", sources, lake).returncode for _ in range(3)] == [-9] * 3
    assert steps_in(lake) == [1, 3, 4]
    assert exporter.export(sources, lake)["ok"]
    assert steps_in(lake) == [1, 2, 3, 4]
    assert not list(lake.glob("_log/*/*.note"))
