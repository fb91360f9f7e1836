import json
from collections import defaultdict

import pytest

from tests.support.lakes import cli, rows


def check_timeline(lake, run, step):
    flags = [] if step is None else [f"--step={step}"]
    events = json.loads(cli("timeline", lake, f"--run={run}", *flags, "-o", "-").stdout)["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    where = f"WHERE run = '{run}' AND step IS NOT DISTINCT FROM {'NULL' if step is None else step}"
    ((count, total, on_path, samples),) = rows(
        lake,
        f"""SELECT count(*), sum(duration_ns), (SELECT count(*) FROM critical_path {where}),
            (SELECT count(*) FROM memory_timeline {where}) FROM ops {where}""",
    )
    ops = [event for event in slices if event["cat"] != "host"]
    assert (len(ops), sum(round(event["dur"] * 1000) for event in ops)) == (count, total)
    assert sum("critical_path" in event["cat"] for event in slices) == on_path
    assert sum(event["ph"] == "C" for event in events) == samples
    assert all(isinstance(event["pid"], int) and event["name"] and event.get("ts", 0) >= 0 for event in events)

    tracks = defaultdict(list)
    for event in slices:
        start = round(event["ts"] * 1000)
        tracks[event["pid"], event["tid"]].append((start, start + round(event["dur"] * 1000)))
    assert set(tracks) == {(event["pid"], event["tid"]) for event in events if event["name"] == "thread_name"}
    for spans in tracks.values():
        open_ends = []
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            open_ends = [other for other in open_ends if other > start]
            assert all(end <= other for other in open_ends)
            open_ends.append(end)


@pytest.mark.parametrize(
    ("run", "step"), [("cnn", 10), ("cluster", 1), ("rnn", 2), ("tf2", 0), ("xplane_tf", 102), ("clock_relative", 0)]
)
@pytest.mark.quick_cases(1)
def test_slices_nest_and_equal_ops(run, step, recorded_lake):
    check_timeline(recorded_lake, run, step)


@pytest.mark.parametrize(("run", "step"), [("gpu-inception", 1), ("xplane-tpu", None)])
def test_on_accelerators(run, step, public_export):
    check_timeline(public_export["lake"], run, step)


def test_a_missing_step_is_named(recorded_lake):
    assert "10 to 80" in cli("timeline", recorded_lake, "--run=cnn", "--step=11", "-o", "-", status=1).stderr


@pytest.mark.parametrize(
    ("run", "step", "longest"),
    [
        ("jax_faults", 4, "compiling train_step"),
        ("jax_faults", 6, "log_metrics (planted_jax.py:37)"),
        ("keras_input_bound", 7, "waiting for augment (MapAndBatch)"),
    ],
)
@pytest.mark.slow
def test_the_hosts_side_of_a_step_is_shown(run, step, longest, cases_lake):
    events = json.loads(cli("timeline", cases_lake, f"--run={run}", f"--step={step}", "-o", "-").stdout)["traceEvents"]
    lengths = {event["name"]: event["dur"] for event in events if event.get("cat") == "host"}
    assert 0.75 < lengths[longest] / lengths[f"step {step}"] < 1
