"""Follow each recipe of docs/extending.md in a copy of the tree, then install it and use what was added."""

import json
import re
import struct
import sys

import pytest

import exporter
from exporter.protobuf import wire
from tests.support import data
from tests.support.installs import Install, copy_tree, run

pytestmark = pytest.mark.slow

# A path, perhaps the line to add after, and a block of code.
EDIT = re.compile(r"`([\w./]+)`(?:, after `([^`]+)`)?:\n\n```\w*\n(.*?)```", re.DOTALL)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    tree = copy_tree(tmp_path_factory.mktemp("extended") / "tree")
    for path, anchor, code in EDIT.findall((tree / "docs/extending.md").read_text()):
        before = (tree / path).read_text() if (tree / path).exists() else ""
        assert before.count(anchor) == 1 or not anchor
        data.write(tree / path, before.replace(f"{anchor}\n", f"{anchor}\n{code}") if anchor else before + code)
    run("make", "protos", f"VENV={sys.prefix}", "-o", f"{sys.prefix}/test.stamp", cwd=tree)
    return tree


@pytest.fixture(scope="module")
def extended(tree):
    return Install(tree, tree.parent / "site")


def query(install, lake, sql):
    return [tuple(row.values()) for row in json.loads(install.steplake("query", lake, sql, "--format=json"))]


def step_with_new_fields(step):
    node = data.stats([data.node("a", 0, 1)]).dev_stats[0].node_stats[0].SerializeToString()
    node += wire.varint(18 << 3 | wire.FIXED32) + struct.pack("<f", 1.5) + wire.wrap(40, struct.pack("<2d", 0.25, step))
    return wire.wrap(1, wire.wrap(1, b"/cpu:0") + wire.wrap(2, node))


def test_a_field_and_the_upgrade_that_brings_it(extended, logs, lake):
    data.write(logs / "step_1.pb", step_with_new_fields(1))
    exporter.export(logs, lake)
    (logs / "step_1.pb").rename(logs / "moved_step_1.pb")
    data.write(logs / "step_2.pb", step_with_new_fields(2))
    summary = json.loads(extended.steplake("export", logs, lake, "--json"))
    assert (summary["decoder"], summary["traces"], summary["duplicates"]) == ("c", 1, 1)
    sql = "SELECT step, energy_joules, temperatures FROM node_execs ORDER BY step"
    assert query(extended, lake, sql) == [(1, None, None), (2, 1.5, [0.25, 2.0])]
    extended.steplake("compact", lake)
    assert query(extended, lake, sql) == [(1, None, None), (2, 1.5, [0.25, 2.0])]
    extended.steplake("export", logs, lake, "--replace")
    assert query(extended, lake, sql) == [(1, 1.5, [0.25, 1.0]), (2, 1.5, [0.25, 2.0])]


def test_a_view(extended, lake):
    extended.steplake("export", data.EXAMPLES, lake)
    assert query(extended, lake, "steps") == [("cnn", 8), ("cnn_regressed", 8)]
    assert "VIEW steps" in (lake / "views.sql").read_text()
    assert "How many steps" in extended.steplake("views")


def test_a_family(extended, logs, lake):
    call = wire.wrap(1, b"load") + b"\x10\x05\x18\x07"
    data.write(logs / "step_1.pb", wire.wrap(1, b"py:main") + wire.wrap(2, call))
    data.write(logs / "step_2.txt", 'thread: "py:main" calls { function: "save" start_ns: 9 duration_ns: 3 }')
    assert "Try: steplake explain" in extended.steplake("export", logs, lake)
    assert query(extended, lake, "SELECT step, op_name, duration_ns FROM ops ORDER BY 1") == [
        (1, "load", 7),
        (2, "save", 3),
    ]
    assert query(extended, lake, "SELECT wall_ns FROM step_summary") == [(7,), (3,)]


def test_the_projects_own_checks_accept_the_additions(tree):
    python = [sys.executable, "-m"]
    run(*python, "tests.support.pages", "docs/views.md", "docs/tables.md", cwd=tree)
    checks = "header or documented_columns or documents_each or names_a_family or staging_views or field_has_a_column"
    checks += " or steps_are_counted"
    run(
        *python,
        "pytest",
        "-q",
        "-k",
        checks,
        "tests/sql/test_catalog.py",
        "tests/sql/test_steps_view.py",
        "tests/test_structure.py",
        "tests/test_docs.py",
        cwd=tree,
    )
