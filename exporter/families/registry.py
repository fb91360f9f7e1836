"""Every family, found by its folder."""

import re
from importlib import import_module
from pathlib import Path

from exporter.base.errors import UsageError
from exporter.families.definition import Family
from exporter.families.inputs import InputKind

_FOLDERS = sorted(path.parent.name for path in Path(__file__).parent.glob("*/__init__.py"))
_FOUND: list[Family] = [import_module(f"{__package__}.{folder}").FAMILY for folder in _FOLDERS]
_FAMILY_OF = {kind: family for family in _FOUND for kind in family.kinds}

FAMILIES = {family.name: family for family in _FOUND}
KINDS = {kind.name: kind for kind in sorted(_FAMILY_OF, key=lambda kind: kind.lone)}
BLANK_KIND = next(kind for kind in KINDS.values() if kind.may_be_blank)
LOOK_ALIKES = [look_alike for family in _FOUND for look_alike in family.files.look_alikes]


def family_of(kind: InputKind) -> Family:
    return _FAMILY_OF[kind]


def find_kind(name: str) -> InputKind:
    """Return the input kind with this name or title, ignoring case and separators."""

    def plain(text: str) -> str:
        return re.sub(r"[^a-z]", "", text.lower())

    for kind in KINDS.values():
        if plain(name) in (plain(kind.name), plain(kind.title)):
            return kind
    raise UsageError(f"unknown kind {name!r}; choose from {', '.join(KINDS)}")
