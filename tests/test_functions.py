"""Each command is a public function, which returns what the command prints as JSON."""

import json

import pytest

import exporter
from tests.support import data
from tests.support.lakes import cli


def printed(*arguments, status=0):
    return json.loads(cli(*arguments, "--json", status=status).stdout)


def test_results_are_plain_dictionaries(logs, lake):
    data.write(logs / data.EVENTS, data.small_events([1, 2]) + b"\x01")
    summary = exporter.export(logs, lake)
    assert repr(summary) == repr(json.loads(json.dumps(summary)))
    assert exporter.status(lake) == printed("status", lake)
    assert exporter.status(lake)["problems"][0]["status"] == "incomplete"
    assert exporter.verify(lake) == printed("verify", lake)
    assert exporter.compact(lake, run="logs")["log_entries_folded"] == 1
    assert exporter.label(lake, {"a": 1}, run="logs") == printed("label", lake, "--run", "logs")
    assert exporter.history(lake) == printed("history", lake)
    assert exporter.drop(lake, run="logs").items() >= {"run": "logs", "files": 7, "rows": 14, "warnings": []}.items()
    with pytest.raises(exporter.SteplakeError, match="no run 'other'"):
        exporter.drop(lake, run="other")


def test_compare(recorded_lake):
    result = exporter.compare(recorded_lake, "gate/base", "gate/slower")
    assert result == printed("compare", recorded_lake, "gate/base", "gate/slower", status=3)
    assert (result["ok"], result["regressions"][0]["op_name"]) == (False, "features/sort")
    assert exporter.compare(recorded_lake, "gate/base", "gate/slower", min_steps=31)["verdict"] == "too_few_steps"
    with pytest.raises(exporter.SteplakeError, match="at least"):
        exporter.compare(recorded_lake, "gate/base", "gate/slower", sigmas=float("nan"))


def test_report_and_timeline_return_their_file_and_can_write_it(lake_of, lake, tmp_path):
    used = data.memory((1, 4096), allocator="{run} $step ?")
    lake_of(data.stats([data.node("it's/{run}", 0, 5, memory=used)]), run="o'run")
    page = exporter.report(lake, tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text() == page["content"]
    assert "The 4.10 kB at which {run} $step ? peaked" in page["content"]
    trace = exporter.timeline(lake)
    assert trace["output"] is None
    assert [e["name"] for e in json.loads(trace["content"])["traceEvents"] if e["ph"] == "X"] == ["it's/{run}"]
