"""The timelines of a report."""

import pytest

import exporter
from tests.support import data
from tests.support.lakes import rows
from tests.support.report import Page


def test_each_op_is_where_it_ran(lake_of, lake):
    def step(slow):
        return data.stats([data.node("a", 1000, 30), data.node("gradients/b", 1050, slow), data.node("c", 1300, 10)])

    lake_of(step(20), step(20), step(400))
    page = Page(lake)
    assert [mark[:6] for mark in page.lanes()["CPU:0"]] == [
        (0, 30_000, 1, 30_000, "a", "computing"),
        (50_000, 20_000, 1, 20_000, "gradients/b", "computing"),
        (300_000, 10_000, 1, 10_000, "c", "computing"),
    ]
    assert page.lanes("slowest")["CPU:0"][1] == (50_000, 400_000, 1, 400_000, "gradients/b", "computing", "backward")
    assert page.caption("slowest").startswith("Step 3 takes 450 us.")


def test_a_name_cannot_turn_its_tooltip_around(lake_of, lake):
    lake_of(data.stats([data.node("a\u202eb", 0, 5)]))
    assert Page(lake).lanes()["CPU:0"][0][4] == "a\\u202eb"


def test_merging_loses_no_op_and_keeps_a_long_one_apart(lake_of, lake):
    short = [data.node(f"op{n % 50}", 3 * n, 2) for n in range(20_000)]
    lake_of(data.stats([*short, data.node("long", 60_000, 5000)]))
    page = Page(lake)
    marks = page.lanes()["CPU:0"]
    assert 1000 < len(marks) <= 2500
    assert (sum(mark[2] for mark in marks), sum(mark[3] for mark in marks)) == (20_001, 45_000_000)
    assert marks[-1][:5] == (60_000_000, 5_000_000, 1, 5_000_000, "long")
    assert "are merged" in page.caption("timeline")
    assert "slowest" not in page.cards


@pytest.mark.slow
def test_the_slowest_step_shows_its_compilation(cases_lake):
    page = Page(cases_lake, "jax_faults")
    for card, compiles in (("timeline", False), ("slowest", True)):
        (host,) = (marks for lane, marks in page.lanes(card).items() if lane.endswith("the host"))
        assert any(mark[5] == "compiling" for mark in host) == compiles


@pytest.mark.slow
def test_256_hosts_make_a_small_page_that_has_the_slowest(lake_of, lake):
    def host(number):
        steps = [("train", 10_000 * n, 9000 if number == 200 else 4000, {"step_num": n}) for n in range(3)]
        length = 80 if number == 200 else 30
        ops = [(f"layer{n}/op:Op", 10_000 * step + n * length, length, {}) for step in range(3) for n in range(100)]
        space = data.profile({"/host:CPU": {"main": [*steps, *ops]}})
        space.hostnames[:] = [f"host{number}"]
        return space

    lake_of(*map(host, range(256)))
    page = Page(lake)
    assert len(exporter.report(lake)["content"]) < 1_500_000
    assert "host200/CPU:0" in page.lanes()
    assert "8 of 256 hosts" in page.caption("timeline")
    assert page.names("hosts")[0] == "host200"


def test_a_gpu_whose_step_began_at_another_time_has_its_lane(public_export):
    lake = public_export["lake"]
    lanes = {name.partition("/")[2]: marks for name, marks in Page(lake, "xplane-gpu-workers").lanes().items()}
    work = """SELECT device[-5:], count(*), sum(duration_ns) FROM ops
        WHERE run = 'xplane-gpu-workers' AND step = 0 AND role = 'compute' AND contains(device, 'GPU') GROUP BY 1"""
    assert {gpu: (ops, ns) for gpu, ops, ns in rows(lake, work)} == {
        gpu: (sum(mark[2] for mark in lanes[gpu]), sum(mark[3] for mark in lanes[gpu])) for gpu in ("GPU:4", "GPU:6")
    }
