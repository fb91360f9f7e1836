"""What a report says of the model and its programs."""

import re

import pytest

import exporter
from exporter.base.units import flops
from tests.support import data
from tests.support.lakes import rows
from tests.support.report import Page, words


@pytest.mark.slow
def test_the_flame_graph_adds_up_the_layers(models_lake):
    page = Page(models_lake, "remat")
    costs = dict(rows(models_lake, "SELECT layer, sum(total_ns) FROM layer_costs WHERE run = 'remat' GROUP BY 1"))
    frames = {path: tip for path, tip in page.frames("the-model").items() if "other layer" not in path}
    assert {"Transformer", "Transformer/layers_*", "Transformer/layers_*/attn/qkv"} < set(frames)
    for path, tip in frames.items():
        assert tip.startswith(f"{sum(ns for layer, ns in costs.items() if f'{layer}/'.startswith(f'{path}/')):,} ns")
    assert "recomputed: " in frames["Transformer/layers_*"]
    assert page.exact("layers") == sorted(costs.values(), reverse=True)[:10]
    assert page.figures["FLOPs in a step"] == flops(
        exporter.explain(models_lake, run="remat")["runs"][0]["flops_per_step"]
    )


@pytest.mark.slow
def test_against_a_base_it_shows_the_difference(models_lake):
    page, comparison = Page(models_lake, "remat", against="plain"), exporter.compare(models_lake, "plain", "remat")
    assert page.names("changed-model")[0] == "Recomputed"
    change = sum(layer["change_ns"] for layer in comparison["layers"])
    assert page.frames("changed-model")["Transformer"].startswith(f"{change:+,} ns")
    changes = exporter.compare(models_lake, "plain", "scan")["memory"]
    tips = Page(models_lake, "scan", against="plain").tips("changed-memory")
    assert tips == [f"Before: {one['base_bytes']:,} bytes\nAfter: {one['candidate_bytes']:,} bytes" for one in changes]


def test_a_run_without_steps_has_latencies_compilations_and_memory(models_lake):
    page = Page(models_lake, "inference")
    wanted = "SELECT median_ns, p90_ns, p99_ns FROM programs WHERE run = 'inference' AND module = 'jit_decode'"
    shown = [int(ns.replace(",", "")) for ns in re.findall(r"([\d,]+) ns", page.tips("latency")[0])]
    assert page.names("latency")[0] == "jit_decode"
    assert shown[:3] == pytest.approx(rows(models_lake, wanted)[0], abs=1)
    assert [round(ns / 1e6) for ns in page.exact("compilations")] == [342, 424, 179]
    assert [words(note) for note in page.cards["compilations"].iter("small")] == ["s32[64]", "s32[96]", "s32[128]"]
    ((largest,),) = rows(models_lake, "SELECT max(total_bytes) FROM program_memory WHERE run = 'inference'")
    assert page.exact("program-memory")[:2] == [largest, 512 * 256 * 4]
    assert page.names("program-memory")[:2] == ["In all", "w['e']"]


@pytest.mark.slow
def test_pytorch_gets_as_full_a_page(lake):
    exporter.export(data.DATA / "pytorch", lake)
    page = Page(lake, "clean")
    wanted = {
        "steps",
        "timeline",
        "slowest",
        "the-model",
        "layers",
        "ops",
        "types",
        "lines",
        "devices",
        "memory",
        "holders",
    }
    assert wanted < set(page.cards)
    assert "FLOPs in a step" in page.figures
    assert Page(lake, "ddp_slow_rank").names("hosts") == ["rank1", "rank0"]
