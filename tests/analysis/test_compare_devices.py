"""The gate on accelerators, whose own times a busy host cannot stretch, and on recordings that it cannot judge."""

import json

import pytest

import exporter
from exporter.protobuf import wire
from tests.support import data
from tests.support.lakes import cli, rows

KERNELS = 40  # so that no one of them is a twentieth of the step


def gpu_profile(
    slowdown=1.0, step_ns=None, model="A100", name="kernel", warnings=(), start_ns=0, steps=8, kernels=KERNELS
):
    length = round(1000 * slowdown)
    step_ns = step_ns or kernels * length + 100
    host, stream = [], []
    for step in range(steps):
        at = start_ns + step * step_ns
        host.append(("train", at, step_ns, {"step_num": step}))
        for n in range(kernels):
            link = {"correlation_id": step * KERNELS + n + 1}
            host.append(("cuLaunchKernel", at + n + 1, 1, link))
            stream.append((f"{name}_{chr(65 + n)}", at + 50 + n * length, length, link))
    space = data.profile({"/host:CPU": {"main": host}, "/device:GPU:0": {"Stream #1": stream}})
    space.planes[1].stat_metadata[999].name = "gpu_device_name"
    space.planes[1].stats.add(metadata_id=999, str_value=model)
    space.warnings.extend(warnings)
    return space


def judged(lake, base="base", status=0):
    return json.loads(cli("compare", lake, base, "candidate", "--json", status=status).stdout)


@pytest.mark.parametrize(
    ("base", "candidate", "verdict"),
    [
        ({}, {"slowdown": 1.5}, "regression"),
        ({}, {"slowdown": 1.5, "model": "T4"}, "uniform_slowdown"),
        ({"step_ns": 10**6}, {"slowdown": 1.5, "step_ns": 10**6}, "regression"),
        ({}, {"slowdown": 1.1}, "no_change"),
        ({}, {"step_ns": 60_000}, "uniform_slowdown"),
        ({"name": "ncclKernel_AllReduce"}, {"slowdown": 1.5, "name": "ncclKernel_AllReduce"}, "other"),
    ],
    ids=["same kind", "another kind", "hidden by the host", "slightly", "a busy host", "collectives wait for hosts"],
)
@pytest.mark.quick_cases(1)
def test_all_kernels_slower_against_one_base_run(base, candidate, verdict, lake_of, lake):
    lake_of(gpu_profile(**base), run="base")
    lake_of(gpu_profile(**candidate), run="candidate")
    found = exporter.compare(lake, "base", "candidate")
    assert ("kernels take 1.50 times as long" in found["message"]) == (verdict == "regression")
    assert verdict in (found["verdict"], "other")


@pytest.mark.slow
def test_the_same_in_step_statistics(lake_of, lake):
    for run, length in (("base", 100), ("candidate", 150)):
        kernels = [data.node(f"k{n}:MatMul", n * length, length, op="") for n in range(KERNELS)]
        lake_of(*[data.stats({"/device:GPU:0/stream:all": kernels})] * 5, run=run)
    assert "kernels take 1.50 times as long" in judged(lake, status=3)["message"]


def export_with_slower_copy(folder, logs, lake):
    for path in folder.rglob("*.xplane.pb"):
        space = data.XSpace.FromString(path.read_bytes())
        first_ns = min(line.timestamp_ns for plane in space.planes for line in plane.lines if line.events)
        for run in ("base", "again"):
            data.write(logs / run / path.name, path.read_bytes())
        for plane in space.planes:
            for line in plane.lines:
                line.timestamp_ns += (line.timestamp_ns - first_ns) // 2
            for event in (event for line in plane.lines for event in line.events):
                event.offset_ps, event.duration_ps = event.offset_ps * 3 // 2, event.duration_ps * 3 // 2
                for stat in event.stats:
                    if plane.stat_metadata[stat.metadata_id].name in ("device_offset_ps", "device_duration_ps"):
                        value = stat.WhichOneof("value")
                        setattr(stat, value, getattr(stat, value) * 3 // 2)
        data.write(logs / "candidate" / path.name, space.SerializeToString())
    exporter.export(logs, lake)


@pytest.mark.parametrize("name", ["xplane-tpu-marked", "xplane-gpu-workers"])
def test_the_same_on_real_profiles(name, public_traces, logs, lake):
    export_with_slower_copy(public_traces / name, logs, lake)
    assert exporter.compare(lake, "base", "again", min_steps=1)["verdict"] == "no_change"
    found = exporter.compare(lake, "base", "candidate", min_steps=1)
    assert (found["verdict"], "kernels take 1.50" in found["message"]) == ("regression", True)


def test_a_real_profile_whose_executions_vary_too_much_does_not_pass(public_traces, logs, lake):
    export_with_slower_copy(public_traces / "xplane-mi300-gemm", logs, lake)
    assert "kernels take 1.50 times as long, but vary too much" in judged(lake, status=4)["message"]


@pytest.mark.slow
def test_a_candidate_that_lacks_a_device_is_no_improvement(lake_of, lake):
    lake_of(whole := gpu_profile(), run="candidate")
    whole.planes.add().CopyFrom(whole.planes[1])
    whole.planes[2].name = "/device:GPU:1"
    lake_of(whole, run="base")
    found = judged(lake, status=4)
    assert (found["verdict"], found["improvements"]) == ("doubtful_recording", [])


DROPPED = {"warnings": ["Too many events; some were dropped"]}


@pytest.mark.parametrize(
    ("base", "candidate", "status"),
    [({}, DROPPED, 4), (DROPPED, {"slowdown": 2}, 4), ({}, DROPPED | {"slowdown": 2}, 3)],
    ids=["may hide one", "may feign one", "shows one all the same"],
)
@pytest.mark.quick_cases(1)
def test_a_recording_problem(base, candidate, status, lake_of, lake):
    lake_of(gpu_profile(**base), run="base")
    lake_of(gpu_profile(**candidate), run="candidate")
    found = judged(lake, status=status)
    assert (found["ok"], found["verdict"] == "doubtful_recording") == (False, status == 4)
    shown = cli("compare", lake, "base", "candidate", "--format=markdown", status=status).stdout
    assert shown.startswith("**Could not judge.**") == (status == 4)


@pytest.mark.slow
def test_a_doubtful_base_is_left_out_if_others_remain(lake_of, lake):
    for run, options in {"base-1": {}, "base-2": DROPPED, "candidate": {}}.items():
        lake_of(gpu_profile(**options), run=run)
    assert judged(lake, "base-*")["warnings"] == ["left out of the base for a recording problem: base-2"]


@pytest.mark.slow
@pytest.mark.parametrize(("steps_without_kernels", "status"), [(1, 0), (2, 4)])
def test_step_statistics_are_spoiled_from_a_quarter_of_the_steps_on(steps_without_kernels, status, lake_of, lake):
    launches = {data.GPU: [data.node("mm", 0, 5)]}
    whole = data.stats(launches | {"/device:GPU:0/stream:all": [data.node("mm:MatMul", 0, 5, op="")]})
    lake_of(*[whole] * 8, run="base")
    lake_of(*[data.stats(launches)] * steps_without_kernels, *[whole] * (8 - steps_without_kernels), run="candidate")
    judged(lake, status=status)


@pytest.mark.slow
@pytest.mark.parametrize(("newest", "status"), [((1.5, 8), 3), ((1.5, 3), 4), ((1, 3), 0)])
def test_earlier_captures_do_not_outvote_the_newest(newest, status, logs, lake):
    for run, captures in {"base": [(1, 8)], "candidate": [(1, 8), (1, 8), (1, 8), newest]}.items():
        for push, (slowdown, steps) in enumerate(captures):
            space = gpu_profile(slowdown, start_ns=push * 10**7, steps=steps)
            data.write(logs / f"{run}/plugins/profile/push{push}/vm.xplane.pb", space.SerializeToString())
    exporter.export(logs, lake)
    assert judged(lake, status=status)["candidate"]["run"] == ("candidate@push3" if status else "candidate")


@pytest.mark.slow
def test_a_base_on_another_device_is_left_out_if_others_remain(lake_of, lake):
    for run, options in {"base-1": {"model": "T4"}, "base-2": {}, "candidate": {"slowdown": 1.5}}.items():
        lake_of(gpu_profile(**options), run=run)
    assert judged(lake, "base-*", status=3)["warnings"] == ["left out of the base for another kind of device: base-1"]


@pytest.mark.slow
@pytest.mark.parametrize("ops", [2**20 - 1, 2**20])
def test_a_step_that_fills_tensorflows_collector_is_a_problem(ops, lake_of):
    node = data.stats([data.node("a", 0, 1)]).dev_stats[0].node_stats[0].SerializeToString()
    lake = lake_of(wire.wrap(1, wire.wrap(1, data.CPU.encode()) + wire.wrap(2, node) * ops))
    assert rows(lake, "SELECT problem FROM recording_problems") == [("dropped_ops",)] * (ops == 2**20)


def nights(lake_of, lake, *runs):
    for night, options in enumerate(runs, 1):
        lake_of(gpu_profile(steps=5, kernels=4, **options), run=f"night-{night}")
    return exporter.history(lake)


@pytest.mark.slow
def test_history_blames_ops_although_one_earlier_night_had_another_device(lake_of, lake):
    found = nights(lake_of, lake, {}, {"model": "T4"}, {}, {}, *[{"slowdown": 1.5}] * 3)
    assert [(change["run"], len(change["ops"])) for change in found["changes"]] == [("night-5", 4)]
    assert not [warning for warning in found["warnings"] if "device" in warning]


@pytest.mark.slow
def test_history_says_that_the_device_has_changed(lake_of, lake):
    found = nights(lake_of, lake, *[{}] * 3, *[{"slowdown": 1.5, "model": "T4"}] * 3)
    assert [(change["run"], change["ops"]) for change in found["changes"]] == [("night-4", [])]
    assert any(warning.startswith("night-3 and") and "kinds of device" in warning for warning in found["warnings"])


@pytest.mark.slow
def test_history_takes_no_doubtful_recordings_for_a_gain(lake_of, lake):
    found = nights(lake_of, lake, *[{}] * 6, *[{"slowdown": 0.5, "warnings": ["dropped events"]}] * 3)
    assert not found["changes"] and len(found["runs"]) == 9
    assert "left out for a recording problem: night-7, night-8 and night-9" in found["warnings"]
