import json
import random
from itertools import permutations
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import exporter
from exporter.analysis.gate import noise
from tests.support import data, noisy_runs
from tests.support.data import memory, node, profile, stats
from tests.support.lakes import cli, rows


def compare(lake, base, candidate, *flags, status=0):
    result = json.loads(cli("compare", lake, base, candidate, "--json", *flags, status=status).stdout)
    return result["verdict"], [op["op_name"] for op in result["regressions"]]


@pytest.mark.quick_cases(1)
def test_planted_ops_rank_first(recorded_lake):
    assert compare(recorded_lake, "cnn", "cnn_regressed", status=3)[1][:2] == ["smooth/pool", "widen/tile"]
    assert compare(recorded_lake, "gate/base", "gate/slower", status=3) == ("regression", ["features/sort"])
    assert compare(recorded_lake, "gate/base", "gate/slower", "--min-step-share=0.5")[1] == []
    assert compare(recorded_lake, "cnn_regressed", "cnn") == ("no_change", [])


@pytest.mark.parametrize(("base", "candidate"), list(permutations(["base", "again", "third"], 2)))
@pytest.mark.quick_cases(1)
def test_identical_runs_pass(base, candidate, recorded_lake):
    assert compare(recorded_lake, f"gate/{base}", f"gate/{candidate}") == ("no_change", [])


def test_a_busy_host_blames_no_op(recorded_lake):
    assert compare(recorded_lake, "cnn", "cnn_rerun") == ("uniform_slowdown", [])
    compare(recorded_lake, "cnn", "cnn_rerun", "--fail-on-uniform", status=3)


def steps(count=5, size=0, **lengths):
    """Ops in a row, each named after its type with a digit added."""
    nodes, at = [], 0
    for name, length in lengths.items():
        nodes.append(node(name, at, length, name[:-1], memory=memory((at, size))))
        at += length
    return [stats(nodes)] * count


@pytest.mark.parametrize(
    ("candidate", "wanted"),
    [
        (steps(conv1=800, conv2=600, add1=300), ("regression", ["conv1", "conv2"])),
        (steps(conv1=800, conv2=600, add1=600), ("uniform_slowdown", [])),
        (steps(conv1=400, conv2=300, add9=300), ("no_change", [])),
        (steps(conv1=400, conv2=300, add1=300, new1=200), ("regression", ["new1"])),
        (steps(size=2**21, conv1=400), ("regression", ["conv1"])),
        (steps(4, conv1=4000, conv2=300, add1=300), ("too_few_steps", [])),
    ],
    ids=["most of the step", "all alike", "renamed", "added", "hungrier", "few steps"],
)
@pytest.mark.quick_cases(2)
def test_verdicts(candidate, wanted, lake_of, lake):
    lake_of(*steps(conv1=400, conv2=300, add1=300), run="base")
    lake_of(*candidate, run="candidate")
    assert compare(lake, "base", "candidate", status={"regression": 3, "too_few_steps": 4}.get(wanted[0], 0)) == wanted


def test_the_hosts_of_a_profile_are_not_more_steps(lake_of, lake):
    events = [(name, 100 * step, 50, {"step_num": step}) for step in range(3) for name in ("train", "a:Op")]
    lake_of(*(profile({"/host:CPU": {"main": events}}, host) for host in "ab"))
    assert compare(lake, "run", "run", status=4) == ("too_few_steps", [])


def test_regressions_match_ops_across_hosts(lake_of):
    for run, ops in (("old", {"a": 10, "gone": 3}), ("new", {"a": 30, "fresh": 5})):
        events = [(f"{name}:Op", 100 * i, length, {}) for i, (name, length) in enumerate(ops.items())]
        lake = lake_of(profile({"/host:CPU": {"main": events}}, host=run), run=run)
    found = rows(lake, "SELECT op_name, status, change_ns FROM regressions('old', 'new')")
    assert found == [("a", "both", 20), ("fresh", "added", 5), ("gone", "removed", -3)]


@pytest.mark.slow
def test_time_lost_between_the_steps_of_a_profile_is_a_slowdown(logs, lake):
    for run, period in (("base", 100), ("later", 150), ("stalled", 1000)):
        markers = [("train", period * n, 100, {"step_num": n}) for n in range(8)]
        ops = [("a:MatMul", period * n, 90, {}) for n in range(8)]
        space = data.profile({"/host:CPU": {"main": markers + ops}})
        data.write(logs / run / "vm.xplane.pb", space.SerializeToString())
    exporter.export(logs, lake)
    found = exporter.compare(lake, "base", "stalled")
    assert (found["verdict"], found["step_ratio"]) == ("regression", 1)
    assert exporter.compare(lake, "base", "later")["verdict"] == "uniform_slowdown"
    assert "10.00 times as long, but the time is lost between steps" in found["message"]
    assert exporter.compare(lake, "stalled", "base")["verdict"] == "no_change"


@pytest.mark.parametrize("names", [("base", "typo"), ("typo", "base"), ("typo", "typo")])
@pytest.mark.quick_cases(1)
def test_regressions_names_a_run_that_is_not_there(names, lake_of):
    lake = lake_of(*steps(1, conv1=400), run="base")
    for sql in (f"FROM regressions{names}", f"SELECT count(*) FROM regressions{names} WHERE status = 'both'"):
        with pytest.raises(exporter.SteplakeError, match="'typo'"):
            rows(lake, sql)


def test_three_times_the_calls_is_no_busier_machine(lake_of, lake):
    once = [node(name, 100 * i, 100, name) for i, name in enumerate("abc")]
    lake_of(*[stats(once)] * 5, run="base")
    lake_of(*[stats([node(name, 100 * i, 100, name) for i, name in enumerate("abc" * 3)])] * 5, run="candidate")
    assert compare(lake, "base", "candidate", status=3) == ("regression", ["a", "b", "c"])


@pytest.mark.parametrize(
    ("base_stalls", "stalls", "verdict"),
    [([], [4, 9], "regression"), ([], [0], "no_change"), ([3, 8], [4, 9], "no_change"), ([4, 9], [], "no_change")],
    ids=["every fifth step", "a warm-up", "as before", "mended"],
)
def test_stalls_count_if_they_recur_and_are_new(base_stalls, stalls, verdict, lake_of, lake):
    for run, stalled in (("base", base_stalls), ("candidate", stalls)):
        waits = [1000 * (step in stalled) for step in range(10)]
        lake_of(*(stats([node("next", 0, w, "IteratorGetNext"), node("a", w, 100)]) for w in waits), run=run)
    found = exporter.compare(lake, "base", "candidate")
    assert (found["verdict"], found["regressions"], found["step_ratio"]) == (verdict, [], 1)
    if verdict == "regression":
        assert found["message"] == "2 of 10 steps stalled, and lost 2.00 ms, mostly to waiting for input."
        assert [(c["cause"], c["detail"], c["change_ns"]) for c in found["causes"]] == [("input", "next", 111_111)]


@pytest.mark.slow
def test_the_spread_of_many_base_runs_is_the_noise(lake_of, lake):
    lengths = {"quiet": [990, 1000, 1010, 1000, 995, 1005], "noisy": [850, 1000, 1150, 1000, 900, 1100], "pr": [1100]}
    for name, runs in lengths.items():
        for number, length in enumerate(runs):
            lake_of(*steps(conv1=length, add1=length), run=f"{name}-{number}")
    lake_of(*steps(2, conv1=5000), run="quiet-crashed")
    found = exporter.compare(lake, "quiet-*", "pr-0")
    assert (found["verdict"], found["base"]["median_ns"], found["base"]["steps"]) == ("regression", 2_000_000, 30)
    assert found["warnings"] == ["left out of the base for too few steps: quiet-crashed"]
    assert exporter.compare(lake, "noisy-*", "pr-0")["verdict"] == "no_change"
    assert exporter.compare(lake, "quiet-1", "pr-0")["verdict"] == "no_change"
    assert "quiet-2" not in exporter.compare(lake, "quiet-*", "quiet-2")["base"]["runs"]
    assert "must be one run" in cli("compare", lake, "pr-0", "noisy-*", status=2).stderr
    assert "only the candidate" in cli("compare", lake, "pr-*", "pr-0", status=2).stderr


@pytest.mark.slow
def test_the_simulation_judges_what_a_lake_would(lake_of, lake):
    dice, runs = random.Random(0), {}
    for name in ("base-1", "base-2", "base-3", "candidate"):
        runs[name] = noisy_runs.slowed(noisy_runs.record(dice, noisy_runs.NOISY), 0.3 * (name == "candidate"), "sort1")
        messages = [steps(1, **ops)[0] for ops, _ in runs[name]]
        for message, (_, wait) in zip(messages, runs[name], strict=True):
            message.dev_stats[0].node_stats[-1].all_start_micros += wait
        lake_of(*messages, run=name)
    *bases, candidate = (noisy_runs.figures(name, recorded) for name, recorded in runs.items())
    simulated, found = noisy_runs.judged(bases, candidate), exporter.compare(lake, "base-*", "candidate")
    assert found["candidate"]["median_ns"] == candidate[0].walls.median_ns
    assert (found["regressions"], found["drift"]) == (simulated.regressions, simulated.drift)
    assert [op["op_name"] for op in found["regressions"]] == ["sort1"]


@pytest.mark.parametrize(("t", "degrees"), [(31.821, 1), (6.965, 2), (3.747, 4), (2.821, 9), (2.364, 100)])
def test_students_t_agrees_with_the_tables(t, degrees):
    assert noise.t_limit(0.01, degrees) == pytest.approx(t, abs=1e-3)


def test_markdown_keeps_names_as_text(lake_of, lake):
    name, run = "a|b`<img src=x>\n@all [x](y) \\", "**run**"
    lake_of(*[stats([node(name, 0, 100, "A"), node("other", 100, 100, "B")])] * 5, run="base")
    lake_of(*[stats([node(name, 0, 900, "A"), node("other", 900, 100, "B")])] * 5, run=run)
    text = cli("compare", lake, "base", run, "--format", "markdown", status=3).stdout
    page = ElementTree.fromstring(f"<p>{MarkdownIt('commonmark').enable('table').render(text)}</p>")
    assert (
        "".join(page[0].itertext()) == "Regression. **run** takes 1.00 ms a step and base 200 us: 5.00 times as long."
    )
    cells = ["".join(cell.itertext()) for cell in page.findall("table")[1].iter("td")]
    assert cells[:5] == [name.replace("\n", "\\n"), "100 us", "900 us", "800 us", "slower"]
    assert not {"img", "a"} & {element.tag for element in page.iter()}
