"""What a report says, read from its HTML."""

import re

import pytest

import exporter
from exporter.base.units import size, whole_percent
from exporter.protobuf.pool import message_class
from tests.support import data
from tests.support.lakes import cli, rows
from tests.support.report import Page, words


@pytest.mark.slow
@pytest.mark.parametrize("run", ["cluster", "cnn", "xplane_tf"])
def test_figures_equal_the_views(run, recorded_lake, recorded):
    def column(sql):
        return [value for (value,) in rows(recorded, sql.replace("$", f"WHERE run = '{run}'"))]

    page = Page(recorded_lake, run)
    assert page.exact("steps") == column("SELECT wall_ns FROM step_summary $")
    ranked = "SELECT sum(total_ns) FROM {} $ AND role <> 'input' GROUP BY {} ORDER BY 1 DESC LIMIT 10"
    assert page.exact("ops") == column(ranked.format("top_ops", "op_name, op_type, module"))
    assert page.exact("types") == column(ranked.format("op_types", "op_type"))
    assert {row[0] for row in page.table("all-ops")} == set(column("SELECT op_name FROM top_ops $"))
    busy = column("SELECT avg(busy_ns) FROM device_utilization $ GROUP BY device ORDER BY device")
    assert page.exact("devices") == pytest.approx(busy, abs=1)
    layers = dict(rows(recorded, f"SELECT layer, sum(share) FROM layer_costs WHERE run = '{run}' GROUP BY 1"))
    assert words(page.cards["layers"].find(".//li")).endswith(whole_percent(layers[page.names("layers")[0]]))
    if run != "xplane_tf":
        (peak,) = column("SELECT max(peak_bytes) FROM step_summary $")
        assert page.figures["Peak allocated within a step"] == size(peak)
        assert sum(page.exact("holders")) == max(page.exact("memory")) == peak
    for query in page.body.iter("pre"):
        assert rows(recorded, query.text)


@pytest.mark.slow
def test_it_opens_with_the_verdict(cases_lake, recorded_lake):
    page = Page(cases_lake, "jax_faults")
    assert page.headline == "A step takes 13.4 ms, but 107 ms on average. 78% of the time goes to compiling."
    assert [index + 1 for index, tip in enumerate(page.tips("steps")) if "compiling" in tip] == [5, 10, 15]
    assert page.names("lines")[0] == "planted_jax.py:24"

    page = Page(recorded_lake, "cnn_regressed", against="cnn")
    ratio = exporter.compare(recorded_lake, "cnn", "cnn_regressed")["step_ratio"]
    assert f"{ratio:.2f} times as long as in cnn" in page.headline
    assert page.findings[0].startswith("Regression. smooth/pool takes 281 ms")
    assert "allocates 59.0 MB" in page.findings[1]
    assert page.names("changed-ops")[0] == "smooth/pool"


@pytest.mark.slow
def test_input_and_communication(cases_lake, recorded_lake, recorded):
    page = Page(cases_lake, "keras_input_bound")
    assert page.names("input")[0] == "augment"
    assert (page.names("input-ops")[0], page.names("types")[0]) == ("PyFunc", "MatMul")
    assert Page(cases_lake, "tpu_async").tips("collectives")[0].startswith("70,000 ns exposed, of 100,000 ns")

    page = Page(recorded_lake, "tfdata/parallel")
    assert list(page.cards) == ["pipeline"]
    costs = "SELECT cost_ns FROM tfdata_bottlenecks WHERE run = 'tfdata/parallel' AND step = 60 ORDER BY depth, node_id"
    assert page.exact("pipeline") == [cost for (cost,) in rows(recorded, costs)]
    assert "AUTOTUNE may not go higher" in page.findings[0]
    assert "AUTOTUNE chose parallelism 2, which is its limit" in words(page.cards["pipeline"])


@pytest.mark.slow
def test_a_long_run_shows_its_outlier_leak_and_limit(lake_of, lake):
    def step(number):
        used = data.memory((1, 8), allocator="GPU_0_bfc", allocator_bytes_in_use=80_000 + number)
        return data.stats({data.GPU: [data.node("a", 0, 900 if number == 7776 else 100, memory=used)]})

    lake_of(*map(step, range(10_000)), message_class("DeviceAttributes")(name="/gpu:0", memory_limit=100_000))
    page = Page(lake)
    assert sorted(page.exact("steps")) == [100_000] * 99 + [900_000]
    titles = [finding.partition(".")[0] for finding in page.findings]
    assert titles == ["No GPU kernels were recorded", "Memory near the limit", "Growing memory", "Slow step"]
    assert page.figures["Peak memory"] == "90.0 kB of 100 kB"
    assert page.tips("devices") == ["GPU:0\nnot recorded: 100,080 ns"]


@pytest.mark.slow
def test_several_runs_give_their_history(history_lake):
    page = Page(history_lake, "nightly/*")
    assert page.headline.startswith("From nightly/nightly-12 on, a step takes")
    assert page.names("change-1")[0] == "features/sort/TopKV2"
    assert [row[0] for row in page.table("all-runs")] == [f"nightly/nightly-{n}" for n in range(18, 0, -1)]
    assert page.exact("trend") == [r["median_step_ns"] for r in exporter.history(history_lake, run="nightly/*")["runs"]]


@pytest.mark.slow
def test_time_that_was_not_recorded_is_never_idle_nor_the_hosts(cases_lake):
    dropped = Page(cases_lake, "gpu_events_dropped")
    assert dropped.headline.endswith("of the time was not recorded.")
    assert not any("host" in finding.partition(".")[0] for finding in dropped.findings)
    assert "computes 30%" in words(dropped.cards["devices"])
    for page in (dropped, Page(cases_lake, "kernel_end_late")):
        assert "not recorded" in page.tips("devices")[0] and "idle" not in page.tips("devices")[0]


def test_runs_of_different_models_have_no_change_between_them(lake):
    for night in range(12):
        model = "small" if night < 6 else "large"
        with exporter.Writer(lake, f"n{night}", labels={"model": model}) as writer:
            writer.add(data.stats([data.node(model, night * 1000, 100 if night < 6 else 500)]), 1)
    page = Page(lake)
    assert page.headline.startswith("These runs seem to be of different models")
    assert list(page.cards) == ["trend", "all-runs"]
    assert [row[0] for row in Page(lake, labels={"model": "small"}).table("all-runs")] == [
        f"n{5 - n}" for n in range(6)
    ]


def test_no_run_that_is_named_is_dropped(lake_of, lake):
    for run in "abc":
        lake_of(data.stats([data.node(run, 0, 5)]), run=run)
    page = cli("report", lake, "--run=a", "--run=c", "-o-").stdout
    assert re.findall(r"<tr><td>(\w)</td>", page) == ["c", "a"]
    assert "choose one" in cli("report", lake, "--run=a", "--run=c", "--against=b", "-o-", status=2).stderr
    for command in (["explain"], ["timeline", "-o-"], ["refresh"], ["compact"], ["export", lake / "other"]):
        assert "give it once" in cli(*command, lake, "--run=a", "--run=c", status=2).stderr


def test_gpu_workers(public_export):
    page = Page(public_export["lake"], "xplane-gpu-workers")
    assert page.figures["Peak memory"] == "6.21 GB of 15.5 GB"
    assert not set(page.names("ops")) & set(page.names("host-ops"))


def test_a_tpus_ops_are_summed_over_its_cores_and_nothing_speaks_of_steps(public_export):
    page = Page(public_export["lake"], "xplane-tpu")
    assert len(set(page.names("ops"))) == 10
    assert all(" on 4 devices" in tip for tip in page.tips("ops")[:7])
    assert "roofline" in page.cards
    assert not any(re.search(r"\bsteps?\b", words(card.find("p"))) for card in page.cards.values())


def test_holders_add_up_and_a_short_critical_path_has_no_card(public_export):
    page = Page(public_export["lake"], "gpu-resnet")
    assert sum(page.exact("holders")) == page.exact("memory")[0]
    assert "path" not in page.cards


def test_a_gpu_whose_kernels_are_unknown_is_not_drawn_as_idle(public_export):
    page = Page(public_export["lake"], "gpu-no-kernels")
    assert re.fullmatch(r"GPU:0\ncopies: 21,000 ns\nnot recorded: [\d,]+ ns", page.tips("devices")[0])


@pytest.mark.slow
def test_a_doubtful_base_is_named(lake_of, lake):
    for run in ("base", "new"):
        space = data.profile({"/host:CPU": {"main": [("train", 0, 9, {"step_num": 1}), ("a:Op", 1, 5, {})]}})
        space.warnings.extend(["events were dropped"] * (run == "base"))
        lake_of(space, run=run)
    notes = [words(note) for note in Page(lake, "new", against="base").body.iterfind("p[@class='warning']")]
    assert notes == ["Note: base: the profiler warned: events were dropped."]
    assert not exporter.report(lake, run="base", against="new")["warnings"]
