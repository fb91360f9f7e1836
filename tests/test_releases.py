"""The two promises, against the released commits themselves."""

import json
import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

import exporter
from exporter.sql import catalog
from exporter.tables import declarations
from tests.support import data, pages
from tests.support.installs import Install, run
from tests.support.lakes import NOTHING_FOUND, contents, rows, script, steps_in

pytestmark = pytest.mark.slow

RELEASES = {1: "98ef32c", 2: "2a530c0"}  # by the lake format that each wrote
SESSIONS = [
    data.EXAMPLES,
    *(data.DATA / name for name in ("cluster/events", "tf115_queue/run_metadata", "tf2", "cases", "tfdata", "devices")),
]
PROFILES = [data.DATA / "xplane_tf", data.DATA / "xplane_jax"]
# CHANGELOG.md has the numbers of these under "Numbers that change". None of them is in the other views.
CORRECTED = "tf115_queue|clusters|step_number_twice|sparsecore|xplane-(tpu|gpu|mi300)"
UNCORRECTED_VIEWS = ["peak_memory", "peak_contributors", "op_memory", "device_inventory", "input_stages"]
NARROWED = {
    "regressions": "('cnn', 'cnn_regressed')",
    "scopes": " WHERE scope NOT IN (SELECT op_name FROM ops)",  # that release left such an op out of its own scope
}
ROWS_OF = """
import json, sys, exporter
db = exporter.connect(sys.argv[1])
print(json.dumps([db.sql(sql).fetchall() for sql in sys.argv[2:]]))
"""


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    if not (data.ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")

    @cache
    def of_format(number):
        commit = run("git", "rev-parse", RELEASES[number], cwd=data.ROOT).strip()
        found = Install(f"git+{data.ROOT.as_uri()}@{commit}", tmp_path_factory.mktemp("released") / "site")
        found.surface = json.loads(run("git", "show", f"{commit}:tests/data/surface.json", cwd=data.ROOT))
        return found

    return of_format


@pytest.fixture(params=RELEASES, ids=RELEASES.values())
def released(request, install):
    return install(request.param)


@pytest.fixture
def first(install):
    return install(1)


def checksums(names, surface):
    """A query for each table or view, over the columns that a surface lists."""
    for name in names:
        pinned = [line.removeprefix(f"{name}.").split(" ", 1) for line in surface if line.startswith(f"{name}.")]
        columns = [f'round("{column}", 6)' if kind == "DOUBLE" else f'"{column}"' for column, kind in pinned]
        if columns:
            yield f"SELECT count(*), sum(hash({', '.join(columns)})) FROM {name}{NARROWED.get(name, '')}"


def assert_same_rows(released, lake, names, lake_of_today=None, surface=None):
    """test_docs.py checks that the changelog accounts for each column that has gone."""
    kept = {line.split()[0] for line in pages.surface()} - {"op_costs.layer"}  # which was wrong
    surface = [line for line in surface or released.surface if line.split()[0] in kept]
    queries, db = list(checksums(names, surface)), exporter.connect(lake_of_today or lake)
    wanted = json.loads(released.python("-c", ROWS_OF, lake, *queries))
    assert {sql: list(db.sql(sql).fetchall()[0]) for sql in queries} == {
        sql: row for sql, (row,) in zip(queries, wanted, strict=True)
    }


def test_the_pinned_surface_is_that_of_the_last_release(install):
    assert json.loads((data.DATA / "released_surface.json").read_text()) == install(max(RELEASES)).surface


def as_before(sources):
    return [source for source in sources if not re.search(CORRECTED, str(source))]


def test_every_view_gives_the_same_rows_on_step_statistics(released, lake):
    released.steplake("export", *as_before(SESSIONS), lake)
    assert_same_rows(released, lake, catalog.public_names())


def test_its_lake_opens_whole_and_its_sources_add_nothing(released, lake):
    sources = [*SESSIONS, *PROFILES]
    traces = json.loads(released.steplake("export", *sources, lake, "--json"))["traces"]
    facts = {f"{t.name}.{c.name}" for t in declarations.all_tables() for c in t.columns if c.field or not t.derived}
    surface = [line for line in released.surface if line.split()[0] in facts]
    assert_same_rows(released, lake, declarations.table_names(), surface=surface)
    upgraded = exporter.export(sources, lake)  # which looks again at the files that were skipped
    assert (upgraded["traces"], upgraded["sources"]["read"]) == (0, 0)
    assert exporter.export(sources, lake)["bytes_read"] == 0
    for entry in lake.glob("_log/*/*.json"):  # as if every source had been touched
        unchecked = {key: value for key, value in json.loads(entry.read_text()).items() if key != "entry_crc32"}
        entry.write_text(json.dumps(unchecked | {"sources": {}}))
    again = exporter.export(sources, lake)
    assert (again["traces"], again["duplicates"] >= traces) == (0, True)
    assert exporter.export(data.DATA / "rnn/events", lake, run="cnn")["traces"] > 0
    assert exporter.compact(lake)["ok"] and exporter.verify(lake).items() >= NOTHING_FOUND.items()


def test_what_it_knew_survives_the_migration(install, logs, lake):
    released, half = install(2), data.stats({f"/cpu:{n}": [data.node("a", 0, 5)] for n in range(2)}).SerializeToString()
    for name in ("kept", "dropped"):
        data.write(logs / name / "step_1.pb", half)
    released.steplake("export", logs, lake, "--label", "commit=abc", "--refresh")
    released.steplake("drop", lake, "--run", "dropped")
    before = contents(lake)
    assert rows(lake, "SELECT run, labels FROM runs") == [("kept", {"commit": "abc"})]
    assert exporter.verify(lake).items() >= NOTHING_FOUND.items() and exporter.export(logs, lake, dry_run=True)["ok"]
    assert contents(lake) == before, "only a command that writes may migrate"
    data.write(logs / "kept/step_1.pb", half + data.stats([data.node("b", 0, 5)]).SerializeToString())
    assert exporter.export(shutil.move(logs, logs.with_name("moved")), lake)["traces"] == 1
    assert rows(lake, "SELECT run, labels, (SELECT count(*) FROM ops) FROM runs") == [("kept", {"commit": "abc"}, 3)]


def test_it_refuses_a_lake_of_today(released, lake, capfd):
    exporter.export(data.EXAMPLES, lake)
    before = contents(lake)
    for command in (["query", "ops"], ["status"], ["compact"], ["drop", "--run", "cnn"], ["export", "--replace"]):
        with pytest.raises(subprocess.CalledProcessError):
            released.steplake(command[0], *[data.EXAMPLES] * (command[0] == "export"), lake, *command[1:])
        (line,) = capfd.readouterr().err.splitlines()
        assert "has format version 3" in line and "upgrade steplake" in line
    assert contents(lake) == before


OLD_WRITER = """
import subprocess, sys, exporter
with exporter.Writer(sys.argv[1], "run") as writer:
    for step in range(60):
        writer.add(open(sys.argv[2], "rb").read(), step)
        writer.flush()
        if step == 3:
            subprocess.run([sys.argv[3], "compact", sys.argv[1]], env={}, check=True, capture_output=True)
"""


def test_a_writer_that_was_open_during_the_migration_loses_nothing(released, logs, lake):
    released.python("-c", OLD_WRITER, lake, data.write(logs / "step.pb", data.small_step(1)), script("steplake"))
    assert steps_in(lake) == list(range(60))
    assert exporter.compact(lake)["ok"] and exporter.refresh(lake)["ok"]  # its files are of the older format
    assert exporter.verify(lake).items() >= NOTHING_FOUND.items()


def all_profiles():
    sources = [*PROFILES, data.PROFILES, *(data.DATA / name for name in ("planted", "clusters", "riegeli/merged"))]
    sources += sorted((data.DATA / "profile_cases").iterdir())
    if "STEPLAKE_PUBLIC_TRACES" in os.environ:
        public = Path(os.environ["STEPLAKE_PUBLIC_TRACES"])
        sources += (folder for folder in sorted(public.glob("xplane-*")) if folder.name != "xplane-damaged")
    return [*sources, data.EXAMPLES]


@pytest.mark.parametrize("is_corrected", [False, True])
def test_every_view_gives_the_rows_of_the_last_release_on_profiles(is_corrected, install, lake, tmp_path):
    released, sources = install(max(RELEASES)), [*all_profiles(), data.DATA / "history"]
    sources = [source for source in sources if (source not in as_before(sources)) == is_corrected]
    sources = [source for source in sources if source.name != "clusters"]
    released.steplake("export", *sources, lake)
    exporter.export(sources, tmp_path / "new")
    assert_same_rows(released, lake, UNCORRECTED_VIEWS if is_corrected else catalog.public_names(), tmp_path / "new")


def test_its_lake_answers_as_a_new_export_does_before_and_after_a_refresh(released, lake, tmp_path):
    released.steplake("export", *all_profiles(), lake)
    released.steplake("compact", lake)
    exporter.export(all_profiles(), tmp_path / "new")

    def answers(lake):
        db = exporter.connect(lake)
        surface = [
            line for line in pages.surface() if not line.startswith("traces.fact_rows ")
        ]  # only an export counts
        return {sql: db.sql(sql).fetchall() for sql in checksums(catalog.public_names(), surface)}

    before, wanted = contents(lake), answers(tmp_path / "new")
    assert answers(lake) == wanted
    assert contents(lake) == before
    assert exporter.refresh(lake)["ok"]
    assert answers(lake) == wanted


def test_a_run_that_it_named_after_a_link_is_not_doubled(first, logs, lake):
    for step, folder in enumerate(("a", "a", "b"), 1):
        data.write(logs / f"{folder}/step_{step}.pb", data.small_step(step))
        (logs / "train").unlink(missing_ok=True)
        (logs / "train").symlink_to(folder)
        first.steplake("export", logs / "train", lake) if step == 1 else exporter.export(logs / "train", lake)
    assert rows(lake, "SELECT run, step FROM traces ORDER BY step") == [("train", 1), ("train", 2), ("b", 3)]


BLAMED = """
import json, sys
from click.testing import CliRunner
from exporter.cli.main import steplake
ran = [CliRunner().invoke(steplake, ["compare", sys.argv[1], *pair, "--json"]) for pair in json.loads(sys.argv[2])]
print(json.dumps([[op["op_name"] for op in json.loads(one.stdout)["regressions"]] for one in ran]))
"""


def test_the_gate_still_catches_every_planted_regression_that_it_caught(released, lake):
    sources = [data.EXAMPLES, data.PROFILES, *(data.DATA / name for name in ("gate", "history", "cnn_rerun"))]
    released.steplake("export", *sources, data.DATA / "planted", lake)
    pairs = [
        *((base, "cnn_regressed") for base in ("cnn", "events")),
        *((base, "slower") for base in ("base", "again", "third")),
        *((f"jax_{base}", "jax_slower") for base in ("clean", "rerun", "renumbered", "async")),
        *((f"nightly/nightly-{n}", f"nightly/nightly-{12 + n % 7}") for n in range(1, 12)),
        ("keras_fixed/train", "keras_input_bound/train"),
    ]
    before = json.loads(released.python("-c", BLAMED, lake, json.dumps(pairs)))
    assert sum(map(bool, before)) >= len(pairs) - 2
    exporter.refresh(lake)
    for pair, blamed in zip(pairs, before, strict=True):
        now = exporter.compare(lake, *pair)
        planted = {name for name in blamed if re.search("sort|smooth/pool|widen/tile", name)}
        assert now["verdict"] == "regression" or not blamed, pair
        assert planted <= {op["op_name"] for op in now["regressions"]}, pair


def test_what_it_turned_down_is_exported_after_the_upgrade(first, logs, lake):
    shutil.copytree(data.DATA / "timelines/hook", logs / "hook")
    shutil.copytree(data.DATA / "riegeli/chunks", logs / "chunks")
    for source in ("timelines/plain/timeline_10.json", "cnn/run_metadata/step_10.pb"):
        data.write(logs / "cnn" / Path(source).name, (data.DATA / source).read_bytes())
    with pytest.raises(subprocess.CalledProcessError):
        first.steplake("export", logs, lake)
    assert rows(lake, "SELECT run FROM traces") == [("cnn",)]
    assert exporter.export(logs, lake)["ok"]
    assert rows(lake, "SELECT run, count(*) FROM traces GROUP BY ALL ORDER BY ALL") == [
        ("chunks", 1),
        ("cnn", 1),
        ("hook", 2),
    ]
