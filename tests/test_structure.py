"""Rules about the source that the import linter cannot check."""

import ast
import re

import pytest

from exporter.families.registry import FAMILIES, KINDS
from exporter.sql import catalog
from exporter.tables import declarations
from tests.support.data import ROOT

MODULES = sorted((ROOT / "exporter").rglob("*.py"))
FOLDERS = {type(family).__module__ for family in FAMILIES.values()}
FAMILY_TABLES = {table.name for table in declarations.all_tables() if table.family}


def strings(path):
    """A module's string constants, without its docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    constants = [node for node in nodes if isinstance(node, ast.Constant) and id(node) not in docstrings]
    return [node.value for node in constants if isinstance(node.value, str)]


def test_only_its_own_folder_names_a_family():
    names = {*FAMILIES, *KINDS, *FAMILY_TABLES, *(family.root for family in FAMILIES.values())}
    outside = [path for path in MODULES if ".".join(path.relative_to(ROOT).parts[:3]) not in FOLDERS]
    assert 0 < len(outside) < len(MODULES)
    for path in outside:
        # The report has a section of its own called "devices", and there is a command called "timeline".
        assert names.isdisjoint(set(strings(path)) - {"devices", "timeline"}), path
        assert not any(folder in path.read_text() for folder in FOLDERS), path


@pytest.mark.parametrize("view", catalog.views().values(), ids=catalog.views())
def test_only_staging_views_read_a_familys_tables(view):
    if not view.topic.startswith("staging"):
        staging = {name for name, other in catalog.views().items() if other.topic.startswith("staging/")}
        assert (FAMILY_TABLES | staging).isdisjoint(view.uses)
        assert not any(f"'{name}'" in view.statement for name in FAMILIES)
    elif view.topic != "staging":
        used = [catalog.views()[name] for name in view.uses if name in catalog.views()]
        assert {other.topic for other in used} <= {view.topic, "internal"}


def test_messages_do_not_assume_a_checkout():
    assert [(path.name, text) for path in MODULES for text in strings(path) if re.search(r"docs/|'\.\[", text)] == []
