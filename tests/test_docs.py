"""The manual says what the product does."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from grpc_tools import protoc

import exporter
from exporter.families.definition import ParsingFamily
from exporter.families.registry import FAMILIES
from exporter.protobuf.decode.plan import Wire, join
from exporter.tables import declarations
from tests.support import pages
from tests.support.data import ROOT

COSTLY = ("docs/cookbook.md", "docs/compare.md")
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "path", [pytest.param(path, marks=[pytest.mark.slow] * (path in COSTLY)) for path in pages.GENERATED]
)
def test_generated_files_are_current(path):
    old, new = (ROOT / path).read_text(), pages.GENERATED[path]()
    assert old.split() == new.split(), f"run `make docs ARGS={path}`"


def test_what_the_last_releases_manual_shows_is_still_there_or_has_an_upgrade_step():
    gone = set(json.loads((ROOT / "tests/data/released_surface.json").read_text())) - set(pages.surface())
    upgrading = (ROOT / "CHANGELOG.md").read_text().partition("### Upgrading")[2].partition("\n## ")[0]
    assert upgrading and [line for line in sorted(gone) if f"`{pages.name_in(line)}`" not in upgrading] == []


@pytest.mark.slow
def test_the_readmes_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages.link_checkout(tmp_path)
    readme = (ROOT / "README.md").read_text()
    for line in re.findall(r"(?m)^(?:export-to-parquet|steplake) .*", readme):
        assert pages.run_line(line, status=3 if "compare" in line else 0)
    (folder,) = re.findall(r"node_execs/run_key=\S+/", readme)
    assert (tmp_path / "lake" / folder).is_dir()
    for code in re.findall(r"(?s)```python\n(.*?)```", readme + (ROOT / "docs/python.md").read_text()):
        exec(code, {})


def test_the_simulation_shows_few_false_alarms_and_finds_ten_percent():
    """The page's tables are held to the simulation by test_generated_files_are_current."""
    rows = re.findall(r"(?m)^\| (Quiet|Noisy) \| ([\d and]+) \| (.*) \|$", (ROOT / "docs/compare.md").read_text())
    rates = {(machine, runs): [float(n) for n in re.findall(r"[\d.]+", cells)] for machine, runs, cells in rows}
    assert len(rates) == 12
    assert all(false_alarms < 1 for false_alarms, *_ in rates.values())
    assert rates["Quiet", "10"][2] >= 90


@pytest.mark.slow
def test_the_nightly_job_and_the_pull_request_check_run(tmp_path):
    pages.link_checkout(tmp_path)
    blocks = re.findall(r"(?s)```(sh)?\n(.*?)```", (ROOT / "docs/history.md").read_text())
    script = "".join(text for language, text in blocks if language) + 'echo "status $status"'
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-euc", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (shown,) = (text for language, text in blocks if not language)
    assert shown in done.stdout
    assert "Dropped pr-1234" in done.stdout and done.stdout.endswith("status 3\n")
    assert "| `features/sort/TopKV2` |" in (tmp_path / "comment.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        assert not anchor or anchor in [
            h.lower().replace(" ", "-") for h in re.findall(r"(?m)^#+ (.*)", file.read_text())
        ]


def test_the_summarys_keys_are_documented(logs, lake):
    section = (ROOT / "docs/scheduling.md").read_text().partition("| Key |")[2].partition("\n\n")[0]
    documented = {key for cell in re.findall(r"(?m)^\|([^|]*)", section) for key in re.findall(r"`(\w+)`", cell)}
    assert documented == set(exporter.export(logs, lake))


def test_the_descriptors_are_compiled_from_the_protos(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "protos")
    sources = sorted(path.name for path in (ROOT / "protos").glob("*.proto"))
    assert protoc.main(["protoc", "-I.", f"--descriptor_set_out={tmp_path}/set", "--include_imports", *sources]) == 0
    assert (tmp_path / "set").read_bytes() == (ROOT / "protos/descriptors.binpb").read_bytes(), "run `make protos`"


@pytest.mark.parametrize("family", [name for name, family in FAMILIES.items() if not isinstance(family, ParsingFamily)])
def test_every_proto_field_has_a_column(family):
    exported = {
        join(path if column.of == "." else column.of, column.field)
        for table in declarations.all_tables()
        for path in table.rows
        for column in table.columns
        if table.family == family and column.field
    }
    slots = [slot for level in FAMILIES[family].plan.levels for slot in level.slots]
    assert {slot.path for slot in slots if slot.wire is not Wire.MESSAGE} <= exported
