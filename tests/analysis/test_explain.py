"""`explain` leads with the planted fault, and raises no alarm without one."""

import json
import shlex

import pytest

import exporter
from tests.support import data
from tests.support.lakes import cli


def faults(lake, run):
    return [f for f in exporter.explain(lake, run=run)["runs"][0]["findings"] if f["level"] != "note"]


@pytest.mark.parametrize(
    ("run", "wanted"),
    [
        ("jax_faults", ["in steps 4, 9 and 14", "log_metrics (planted_jax.py:37) in steps 6 and 12"]),
        ("keras_input_bound", ["88% of the time. The slow stage is augment"]),
        ("jax_slower", ["sort.0, in the layer embed at planted_jax.py:26,"]),
        ("collective_wait", ["slow works 4.5 times as long", "Collectives that no compute hides"]),
        ("jax_clean", []),
        ("keras_fixed", []),
    ],
)
@pytest.mark.quick_cases(1)
def test_planted_faults(run, wanted, cases_lake):
    found = faults(cases_lake, run)
    assert len(found) == len(wanted), found
    assert all(words in finding["text"] and finding["advice"] for words, finding in zip(wanted, found, strict=True))
    assert [f["lost_ns"] for f in found] == sorted((f["lost_ns"] for f in found), reverse=True)


@pytest.mark.parametrize(
    ("run", "words"),
    [("xplane-tpu", "96% of op time waits for host offload"), ("xplane-gpu-keras", "leave the tensor cores unused")],
)
def test_public_profiles(run, words, public_export):
    assert words in faults(public_export["lake"], run)[0]["text"]


@pytest.mark.slow
def test_each_finding_has_a_command_that_shows_its_rows_and_is_in_the_report(cases_lake):
    text = cli("explain", cases_lake, "--run=jax_faults").stdout
    commands = [shlex.split(line)[2:] for line in text.splitlines() if line.strip().startswith("See: steplake")]
    first_rows = [cli(*command).stdout.splitlines()[1] for command in commands]
    assert all(word in row for word, row in zip(["train_step", "log_metrics", "dot "], first_rows, strict=True))
    page = exporter.report(cases_lake, run="jax_faults")["content"]
    assert page.index("Compiling.") < page.index("The host stalls.") < page.index("<code>log_metrics")


@pytest.mark.slow
def test_names_stay_text_and_every_run_is_explained(lake_of, lake):
    name, run = "{0}\x1b[2J", "a'b $(c)"
    lake_of(data.stats([data.node(name, 0, 5)]), run=run)
    exporter.export(data.DATA / "devices/device_0.pb", lake, run="hardware")
    result = json.loads(cli("explain", lake, "--json").stdout)
    assert result == exporter.explain(lake)
    assert [(r["run"], r["causes"]) for r in result["runs"]] == [(run, {"compute": 1}), ("hardware", {})]
    text = cli("explain", lake).stdout
    assert "{0}\\x1b[2J takes 100%" in text and f"--run {shlex.quote(run)} " in text and "holds no timings" in text
    assert "no run 'other'" in cli("explain", lake, "--run=other", status=1).stderr


HOST, GPU, TPU = "/host:CPU", "/device:GPU:0", "/device:TPU:0"
DOT = {"hlo_module": "jit_f", "hlo_op": "dot"}


def loop(starts, length=100, **more):
    """Steps that compute from start to end."""
    markers = [("train", start, length, {"step_num": n}) for n, start in enumerate(starts)]
    return {HOST: {"main": markers + more.pop("main", []), "pool": [("dot", s, length, DOT) for s in starts], **more}}


def on_v100(kernels):
    space = data.profile({GPU: {"Stream #1": kernels}})
    for key, (name, value) in enumerate({"core_count": 80, "clock_rate": 10**6, "compute_cap_major": 7}.items(), 90):
        space.planes[0].stat_metadata[key].name = name
        space.planes[0].stats.add(metadata_id=key, int64_value=value)
    space.planes[0].stat_metadata[99].name = "compute_cap_minor"
    space.planes[0].stats.add(metadata_id=99, int64_value=0)
    return space


SAVE = "$main.py:7 save"
COMPILES = [("PjitFunction(f)", 0, 300, {}), ("backend_compile", 10, 280, {})]
COMPILES += [("PjitFunction(g)", 300, 200, {}), ("backend_compile", 310, 180, {})]
EAGER = [("train", 0, 100, {"step_num": 1}), ("EagerLocalExecute: MatMul", 5, 90, {})]
READS_AHEAD = [("EagerExecute", 0, 400, {}), ("IteratorGetNextOp::DoCompute", 1, 398, {})]
OFFLOAD = "%copy-done = f32[8]{0:S(5)} copy-done(%x)"
CASES = {
    "one pause between steps that touch": (
        [loop([0, 100, 200, 800, 900], main=[(SAVE, 300, 500, {})])],
        ["for save (main.py:7) after step 2: 500 ns"],
    ),
    "a pause after the last step": ([loop([0, 100, 200], main=[(SAVE, 300, 500, {})])], ["after step 2: 500 ns"]),
    "stopping the profiler": ([loop([0, 100, 200], main=[("$profiler.py:9 stop_trace", 300, 500, {})])], []),
    "compiling before the first op": (
        [{HOST: {"main": COMPILES, "pool": [("dot", 500, 500, DOT)]}}],
        ["take 50% of the time. The longest is 300 ns, for f."],
    ),
    "compiling before the first step": (
        [loop([500, 600, 700, 800, 900], main=COMPILES)],
        ["take 50% of the time, before the first step. The longest is 300 ns, for f."],
    ),
    "a host that only coordinates": (
        [loop([0, 100]), {HOST: {"main": [("a:Op", 0, 1, {}), ("b:Op", 900, 1, {})]}}],
        [],
    ),
    "a thread that reads ahead": (
        [loop([0, 200], main=[(SAVE, 100, 100, {})], reader=READS_AHEAD)],
        ["save (main.py:7) accounts for 100%"],
    ),
    "eager ops": ([{HOST: {"main": EAGER}}], ["1 op ran eagerly"]),
    "outfeed": (
        [{TPU: {"XLA Ops": [("outfeed", 0, 49, {}), (OFFLOAD, 49, 1, {}), ("convolution", 50, 50, {})]}}],
        ["Copies that no compute hides take 50% of the time, above all outfeed"],
    ),
    "plain products beside collectives": (
        [on_v100([("volta_sgemm_128x64_nn", 0, 40, {"tf_op": "a:MatMul"}), ("ncclKernel", 40, 60, {})])],
        ["Collectives that no compute hides take 60%", "tensor cores unused take 40%"],
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_written_cases(case, lake_of, lake):
    hosts, wanted = CASES[case]
    lake_of(*(data.profile(planes, str(n)) if isinstance(planes, dict) else planes for n, planes in enumerate(hosts)))
    found = [finding["text"] for finding in faults(lake, "run")]
    assert len(found) == len(wanted) and all(words in text for words, text in zip(wanted, found, strict=True)), found
