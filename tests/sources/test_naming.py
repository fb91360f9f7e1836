"""Which run and step a message belongs to."""

import shutil

import pytest

import exporter
from tests.support import data
from tests.support.lakes import content, rows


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


def runs_in(lake):
    return dict(rows(lake, "SELECT run, count(*) FROM traces GROUP BY run"))


def experiments(root, *tops):
    """Each has a `train` folder with one step of its own."""
    return [data.write(root / top / "train" / data.EVENTS, data.small_events([n])).parent for n, top in enumerate(tops)]


def test_profiles_of_one_model_in_folders_of_one_name_are_two_runs(tmp_path, lake):
    for top, number in (("a", 1), ("b", 2)):
        (profile,) = (data.DATA / f"history/jax_steady/run-{number}").rglob("*.xplane.pb")
        data.write(tmp_path / top / "train/plugins/profile/now/vm.xplane.pb", profile.read_bytes())
        summary = exporter.export(tmp_path / top, lake)
    assert summary["ok"] and runs_in(lake) == {"train": 1, "b/train": 1}
    assert f"{tmp_path}/b/train is the run 'b/train', since another folder has the name 'train'" in summary["warnings"]
    assert exporter.export([tmp_path / "b", tmp_path / "a"], lake)["bytes_read"] == 0
    for old, new in ("ax", "by"):
        moved = exporter.export(shutil.move(tmp_path / old, tmp_path / new), lake)
        assert (moved["ok"], moved["traces"], moved["duplicates"]) == (True, 0, 1)
    assert runs_in(lake) == {"train": 1, "b/train": 1}


@pytest.mark.parametrize("options", [{}, {"dry_run": True}, {"replace": True}])
def test_each_namesake_takes_the_shortest_path_that_is_free(options, tmp_path, lake):
    folders = experiments(tmp_path, "x/a", "x/b", "y/b")
    summary = exporter.export(folders, lake, **options)
    assert summary["ok"] and [run["run"] for run in summary["runs"]] == ["b/train", "train", "y/b/train"]
    exporter.export(folders, lake)
    for folder in reversed(folders):
        data.write(folder / "step_9.pb", data.small_step(9))
        exporter.export(folder, lake, **options | {"dry_run": False})
    assert runs_in(lake) == {"train": 2, "b/train": 2, "y/b/train": 2}


def test_a_copy_that_may_go_on_differently_is_another_run(tmp_path, lake):
    (first,) = experiments(tmp_path, "a")
    exporter.export(first, lake)
    second = shutil.copytree(first, tmp_path / "b/train")
    for number, folder in enumerate((second, first)):
        exporter.export(data.write(folder / "step_2.pb", data.small_step(number)).parent, lake)
    assert runs_in(lake) == {"train": 2, "b/train": 2}


def test_a_run_that_repair_has_emptied_keeps_its_name(tmp_path, lake):
    first, second = experiments(tmp_path, "a", "b")
    exporter.export([first, second], lake)
    shutil.rmtree(first.parent)
    next(lake.glob("node_execs/run_key=train-*/**/*.parquet")).unlink()
    assert exporter.repair(lake, discard=True)["ok"] and exporter.export(second, lake)["traces"] == 0


def test_the_files_of_a_shells_glob_are_one_folder(logs, lake):
    files = [data.write(logs / f"step_{step}.pb", data.small_step(step)) for step in range(5)]
    assert exporter.export(files, lake, dry_run=True)["runs"] == [{"run": "logs", "traces": 5, "steps": 5}]


def test_namesakes_merge_when_told(tmp_path, lake):
    for folder in experiments(tmp_path, "a", "b"):
        exporter.export(folder, lake, run="train")
    assert runs_in(lake) == {"train": 2}


def test_a_folder_without_data_takes_no_name(tmp_path, lake):
    empty, full = experiments(tmp_path, "a", "b")
    data.write(empty / data.EVENTS, data.event(1, b""))
    for sources in ([empty, full], [full], [empty, full]):
        exporter.export(sources, lake)
    assert runs_in(lake) == {"train": 1}
    exporter.export(data.write(empty / "step_5.pb", data.small_step(5)).parent, lake)
    assert runs_in(lake) == {"train": 1, "a/train": 1}


def test_the_same_list_of_devices_is_no_sign_of_a_move(tmp_path, lake):
    for number, top in enumerate("ab"):
        data.write(tmp_path / top / f"train/step_{number}.pb", data.small_step(number))
        shutil.copy(data.DATA / "devices/device_0.pb", tmp_path / top / "train")
        exporter.export(tmp_path / top, lake)
    assert runs_in(lake) == {"train": 2, "b/train": 2}


@pytest.mark.parametrize("name", [data.EVENTS, "trace_50.tfrecord"])
def test_a_new_mount_point_continues_the_run(name, tmp_path, lake):
    def content(count):
        steps = range(1, count + 1)
        return data.small_events(steps) if name == data.EVENTS else data.tfrecord(*map(data.small_step, steps))

    data.write(tmp_path / "old/train" / name, content(1))
    exporter.export(tmp_path / "old", lake)
    shutil.move(tmp_path / "old", tmp_path / "new")
    data.write(tmp_path / "new/train" / name, content(3))
    assert exporter.export(tmp_path / "new", lake)["ok"]
    assert runs_in(lake) == {"train": 3}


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
    assert [run["run"] for run in exporter.export(logs, lake)["runs"]] == ["run2"]
