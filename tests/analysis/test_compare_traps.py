"""Made-up runs that a simpler gate would misjudge."""

import random

import pytest

import exporter
from tests.support import data, noisy_runs
from tests.support.data import memory, node, profile, stats
from tests.support.lakes import rows


def xla_profile(lengths, module="jit_f", per_step=1, markers=True):
    """Ten steps. An op whose name holds a colon is of the module before it."""
    ops, steps, at, execution = [], [], 0, 0
    for step in range(10):
        began = at
        for _ in range(per_step):
            execution += 1
            for name, length in lengths.items():
                own, _, name = name.rpartition(":")
                facts = {"hlo_op": name, "hlo_module": own.strip() or module, "program_id": 1 + len(own.strip())}
                ops.append((name, at, length, facts | {"run_id": 100 * execution + len(own), "device_ordinal": 0}))
                at += length
        steps.append(("train", began, at - began, {"step_num": step}))
    return profile({"/host:CPU": {"main": steps * markers, "tf_XLAEigen/1": ops}})


def blamed(lake, base, candidate):
    found = exporter.compare(lake, base, candidate)
    return found["verdict"], [op["op_name"] for op in found["regressions"]]


@pytest.mark.slow
def test_xla_ops_match_across_numbers_even_without_their_program(lake_of, lake):
    module = "a_inference_step_{}__XlaMustCompile_true_.{}"
    lake_of(xla_profile({"fusion.1": 3000, "fusion.2": 500, "dot.1": 900}, module.format(12, 7)), run="old")
    new = {"fusion.1": 10, "fusion.2": 3000, "fusion.3": 500, "dot.2": 2000}
    lake_of(xla_profile(new, module.format(45, 9)), run="new")
    assert rows(lake, "SELECT base_op_name, op_name, change_ns FROM regressions('old', 'new') ORDER BY 2") == [
        ("dot.1", "dot.2", 1100),
        (None, "fusion.1", 10),
        ("fusion.1", "fusion.2", 0),
        ("fusion.2", "fusion.3", 0),
    ]
    assert blamed(lake, "old", "new") == ("regression", ["dot.2"])


def test_one_slower_fusion_does_not_shift_its_neighbours(lake_of, lake):
    lengths = {f"fusion.{n}": length for n, length in enumerate([100, 120, 145, 175, 210, 250, 300, 360, 430])}
    lake_of(xla_profile(lengths), run="old")
    lake_of(xla_profile(lengths | {"fusion.0": 520, "fusion.9": 1}), run="new")
    assert blamed(lake, "old", "new") == ("regression", ["fusion.0"])


@pytest.mark.slow
def test_both_sides_count_in_one_unit(lake_of, lake):
    for run, markers in (("unmarked", False), ("marked", True)):
        lake_of(xla_profile({"fusion.1": 500, "dot.1": 300}, per_step=4, markers=markers), run=run)
    found = exporter.compare(lake, "unmarked", "marked")
    assert (found["verdict"], found["step_ratio"], found["candidate"]["steps"]) == ("no_change", 1, 40)
    for run, length in (("old", 510), ("new", 490)):
        lengths = {"grad:dot.1": length, "grad :dot.1": length, "update:dot.1": 1000}
        lake_of(xla_profile(lengths, markers=False), run=run)
    found = exporter.compare(lake, "old", "new")
    assert (found["verdict"], found["base"]["program"]) == ("no_change", found["candidate"]["program"])


@pytest.mark.slow
def test_each_capture_may_warm_up_and_none_is_its_own_base(logs, lake):
    for folder, first, usual in (("one/1", 1000, 90), ("two/1", 1001, 90), ("two/2", 1002, 90), ("two/3", 300, 300)):
        events, at = [], 0
        for step, length in enumerate([first] + [usual] * 9):
            events += [("train", at, length, {"step_num": step}), ("a:MatMul", at, length, {})]
            at += length
        path = logs / folder.replace("/", "/plugins/profile/") / "vm.xplane.pb"
        data.write(path, profile({"/host:CPU": {"main": events}}).SerializeToString())
        if folder == "two/2":
            exporter.export(logs, lake)
            assert blamed(lake, "one", "two") == ("no_change", [])
    exporter.export(logs, lake)
    found = exporter.compare(lake, "two", "two@3")
    assert (found["verdict"], found["base"]["runs"]) == ("regression", ["two@1", "two@2"])
    with pytest.raises(exporter.SteplakeError, match="a part of it"):
        exporter.compare(lake, "two@1", "two")


@pytest.mark.parametrize(("holder", "wanted"), [(1, ["tile"]), (3, [])], ids=["reverted", "just accepted"])
def test_an_op_of_one_base_is_normal_only_if_that_is_the_newest(holder, wanted, lake_of, lake):
    for run in ("n-1", "n-2", "n-3", "pr"):
        more = [node("tile", 200, 1, "Tile", memory=memory((200, 2**30)))] * (run in (f"n-{holder}", "pr"))
        lake_of(*[stats([node("a", 0, 200, "A"), *more])] * 5, run=run)
    assert blamed(lake, "n-*", "pr")[1] == wanted


def judge(base_slowdowns, machine=noisy_runs.QUIET, wait=lambda step: 0, **change):
    dice = random.Random(0)
    *bases, last = (noisy_runs.slowed(noisy_runs.record(dice, machine), by) for by in [*base_slowdowns, 0])
    candidate = [(ops, waited + wait(step)) for step, (ops, waited) in enumerate(noisy_runs.slowed(last, **change))]
    runs = [noisy_runs.figures(str(number), steps) for number, steps in enumerate([*bases, candidate])]
    return noisy_runs.judged(runs[:-1], runs[-1])


@pytest.mark.parametrize("stalled", [1, 2, 3, 4, 5])
def test_stalls_count_however_many_steps_they_take(stalled):
    assert judge([0], wait=lambda step: 100_000 * (step % 5 < stalled)).verdict == "regression"


def test_some_faster_steps_do_not_make_stalls_of_the_rest():
    assert judge([0], wait=lambda step: 8000 * (step % 3 > 0), by=-0.8).verdict == "no_change"


def test_a_bad_night_or_an_old_level_does_not_blind_the_gate():
    one_bad_night = [0] * 4 + [1.3] + [0] * 5
    assert judge(one_bad_night, wait=lambda step: 2000).verdict == "regression"
    assert judge(one_bad_night, by=1.3).verdict == "uniform_slowdown"
    assert judge([1] * 10 + [0] * 10, by=0.15).verdict == "regression"
    assert judge([-0.5] * 40 + [0] * 3).verdict == "no_change"


def test_uneven_steps_do_not_hide_an_op_when_the_others_agree():
    found = judge([0], noisy_runs.Machine(0, 0, 0.12, 0), by=0.135, op="dot1")
    assert [op["op_name"] for op in found.regressions] == ["dot1"]
