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
def test_planted_faults(run, wanted, cases_lake):
    found = faults(cases_lake, run)
    assert len(found) == len(wanted), found
    assert all(words in finding["text"] and finding["advice"] for words, finding in zip(wanted, found, strict=True))
    assert [f["lost_ns"] for f in found] == sorted((f["lost_ns"] for f in found), reverse=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "words"),
    [("xplane-tpu", "96% of op time waits for host offload"), ("xplane-gpu-keras", "leave the tensor cores unused")],
)
def test_public_profiles(run, words, public_export):
    assert words in faults(public_export["lake"], run)[0]["text"]


def test_each_finding_has_a_command_that_shows_its_rows_and_is_in_the_report(cases_lake):
    text = cli("explain", cases_lake, "--run=jax_faults").stdout
    commands = [shlex.split(line)[2:] for line in text.splitlines() if line.strip().startswith("See: steplake")]
    assert [cli(*command).stdout.splitlines()[1].split()[1] for command in commands] == ["9", "12", "dot"]
    page = exporter.report(cases_lake, run="jax_faults")["content"]
    assert page.index("Compiling.") < page.index("The host stalls.") < page.index("<code>log_metrics")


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
