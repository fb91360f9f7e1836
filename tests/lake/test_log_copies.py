"""The loss of any one log file changes no answer, and a greater loss is noticed."""

import json
import shutil
import subprocess

import pytest

import exporter
from tests.support import data
from tests.support.lakes import cli, log_copies, rows, script

ANSWER = "SELECT run, steps, labels['commit'] AS label FROM runs"
DAMAGES = {
    "lost": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "not text": lambda path: path.write_bytes(b"\xff" + path.read_bytes()),
}


@pytest.fixture
def history(logs, lake):
    """A checkpoint, an export above it, and last an entry that only sets a label."""
    for step in (1, 2):
        exporter.export(data.write(logs / f"step_{step}.pb", data.small_step(step)), lake, labels={"commit": "old"})
        if step == 1:
            exporter.compact(lake)
    exporter.label(lake, {"commit": "new"}, run="logs")
    return lake


def in_the_shell(lake):
    command = [script("duckdb"), "-bail", "-init", "views.sql", "-json", "-c", ANSWER]
    done = subprocess.run(command, cwd=lake, capture_output=True, text=True)
    return done.stderr if done.returncode else [tuple(row.values()) for row in json.loads(done.stdout)]


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("index", range(5, -1, -1))
@pytest.mark.quick_cases(1)
def test_any_one_file(damage, index, history, logs):
    DAMAGES[damage](log_copies(history)[index // 2][index % 2])
    assert rows(history, ANSWER) == in_the_shell(history) == [("logs", 2, "new")]
    found = exporter.verify(history)
    assert (found["ok"], len(found["warnings"] + found["damaged"])) == (damage == "lost", 1)
    done = exporter.export(logs, history) if damage == "lost" else exporter.repair(history)
    assert done["ok"] and [len(copies) for copies in log_copies(history)] == [2]
    found = exporter.verify(history)
    assert (found["ok"], found["warnings"], rows(history, ANSWER)) == (True, [], [("logs", 2, "new")])


def test_the_newest_file(history):
    max(history.glob("_log/*/*")).unlink()
    assert rows(history, ANSWER) == [("logs", 2, "new")]


def test_a_flipped_bit_in_one_copy(history):
    path = log_copies(history)[-1][0]
    path.write_bytes(path.read_bytes().replace(b'"new"', b'"ned"'))
    assert rows(history, ANSWER) == [("logs", 2, "new")]
    assert "steplake repair" in in_the_shell(history)  # which cannot tell the right copy
    assert exporter.verify(history)["damaged"] == [str(path.relative_to(history))]


@pytest.mark.parametrize("is_whole_log", [False, True])
def test_a_label_that_loses_both_copies_is_missed_and_restored(is_whole_log, history, logs):
    for path in log_copies(history)[-1]:
        path.unlink()
    if is_whole_log:
        shutil.rmtree(history / "_log")
    data.write(logs / "step_3.pb", data.small_step(3))
    for command in (["verify"], ["status"], ["compact"], ["label", "--run=logs", "a=b"]):
        assert "steplake repair" in cli(command[0], history, *command[1:], status=1).output
    assert "steplake repair" in cli("export", logs, history, status=1).stderr
    assert exporter.repair(history)["ok"]
    assert rows(history, ANSWER) == [("logs", 2, "new")]
