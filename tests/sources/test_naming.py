"""Which run and step a message belongs to."""

import shutil

import pytest

import exporter
from tests.support import data
from tests.support.lakes import content, rows, steps_in


def steps(source):
    return [(trace["step"], trace["step_origin"]) for trace in content(source, leave_out=())["traces"]]


@pytest.mark.parametrize(
    ("event_step", "tag", "wanted"),
    [
        (5, "step9", (5, "event")),
        (-3, "", (-3, "event")),
        (0, "epoch3:step007 of 9", (7, "tag")),
        (0, "iteration 2 of 12", (12, "tag")),
        (0, "trace", (0, "position")),
        (0, "9" * 30, (0, "position")),
    ],
)
def test_step_of_an_event(event_step, tag, wanted, logs):
    assert steps(data.write(logs / data.EVENTS, data.event(event_step, data.small_step(1), tag))) == [wanted]


def test_a_file_name_gives_the_step_only_of_a_single_message(logs):
    one, two = data.small_step(1), data.small_step(2)
    assert steps(data.write(logs / "v2_step_30.pb", one)) == [(30, "file_name")]
    assert steps(data.write(logs / "trace_30.tfrecord", data.tfrecord(one))) == [(30, "file_name")]
    line = b'{"devStats": [{"device": "/cpu:0", "nodeStats": [{"nodeName": "a", "allStartMicros": "1"}]}]}\n'
    assert steps(data.write(logs / "step_30.json", line + b"\r\n\n")) == [(30, "file_name")]
    assert steps(data.write(logs / "step_30.json", line + b"\n" + line)) == [(0, "position"), (1, "position")]
    assert steps(data.write(logs / "trace_31.tfrecord", data.tfrecord(one, b"", two))) == [
        (0, "position"),
        (2, "position"),
    ]


@pytest.mark.parametrize(
    ("source", "run", "wanted"),
    [
        ("", None, {"logs", "a", "a/b", "p"}),
        ("", "top", {"top", "top/a", "top/a/b", "top/p"}),
        ("a/b/step_1.pb", None, {"b"}),
        ("a/**/*.pb", None, {"a", "b"}),
        ("*/b", None, {"a/b"}),
        ("p/plugins/profile/2026/step_1.pb", None, {"p"}),
    ],
)
def test_run_names(source, run, wanted, logs):
    for folder in ("", "a", "a/b", "p/plugins/profile/2026"):
        data.write(logs / folder / "step_1.pb", data.small_step(1))
    assert {part.run for part in exporter.read(logs / source, run=run)} == wanted


def test_two_folders_of_one_name_merge_only_when_told(tmp_path, lake):
    first, second = (
        data.write(tmp_path / top / "train" / data.EVENTS, data.small_events([n])).parent
        for n, top in enumerate("ab", 1)
    )
    for sources in ([first, second], [second]):
        (problem,) = exporter.export(sources, lake)["problems"]
        assert (problem["source"], problem["status"]) == (str(second), "failed")
        assert "--run" in problem["message"]
    assert steps_in(lake) == [1]
    assert exporter.export(second, lake, run="train")["ok"]
    assert steps_in(lake) == [1, 2]


def test_a_new_mount_point_continues_the_run(tmp_path, lake):
    data.write(tmp_path / "old/train" / data.EVENTS, data.small_events([1, 2]))
    exporter.export(tmp_path / "old", lake)
    shutil.move(tmp_path / "old", tmp_path / "new")
    data.write(tmp_path / "new/train" / data.EVENTS, data.small_events([1, 2, 3]))
    summary = exporter.export(tmp_path / "new", lake)
    assert (summary["ok"], summary["traces"], summary["duplicates"]) == (True, 1, 0)


def test_linked_folders_are_followed_and_a_lake_among_the_sources_is_not(tmp_path, logs):
    data.write(tmp_path / "elsewhere" / data.EVENTS, data.small_events([1]))
    (logs / "linked").symlink_to(tmp_path / "elsewhere")
    (logs / "loop").symlink_to(logs)
    exporter.export(logs, logs / "lake")
    assert exporter.export(logs, logs / "lake")["sources"] == {"read": 0, "unchanged": 1, "skipped": 0, "failed": 0}
    assert rows(logs / "lake", "SELECT run FROM traces") == [("linked",)]


@pytest.mark.parametrize("sources", [["."], ["a1", "z2", "latest"], ["latest"], ["latest/*.pb"], ["latest/step_1.pb"]])
def test_a_link_to_another_log_folder_is_no_run_of_its_own(sources, logs, lake):
    for name in ("a1", "z2"):
        data.write(logs / name / "step_1.pb", data.small_step(int(name[1])))
    for name in ("a1", "z2"):
        (logs / "latest").unlink(missing_ok=True)
        (logs / "latest").symlink_to(name)
        assert exporter.export([logs / source for source in sources], lake)["ok"]
    assert rows(lake, "SELECT run, op_name FROM node_execs ORDER BY 1") == [("a1", "op1"), ("z2", "op2")]


def test_a_link_out_of_the_sources_is_followed_once_and_never_mixes_experiments(logs, lake, tmp_path):
    for step in (1, 2):
        data.write(tmp_path / f"elsewhere/run{step}/step_{step}.pb", data.small_step(step))
    for name in ("latest", "run1"):
        (logs / name).symlink_to(tmp_path / "elsewhere/run1")
    assert [run["run"] for run in exporter.export(logs, lake)["runs"]] == ["run1"]
    for name in ("latest", "run1"):
        (logs / name).unlink()
    (logs / "run1").symlink_to(tmp_path / "elsewhere/run2")
    assert "already comes from" in exporter.export(logs, lake)["problems"][0]["message"]
