"""Write GitHub's Markdown, with user text escaped."""

import re
from collections.abc import Sequence
from typing import Any

from exporter.base.text import printable
from exporter.cli.table import readable

_LONGEST = 200  # a GitHub comment has at most 65,536 characters


class Text(str):
    """Markdown that needs no escaping."""


def code(text: str) -> str:
    """Format text as code, so that it cannot be a link or a mention. Escape what could end the span or a table cell."""
    text = printable(text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]}…{text[-_LONGEST // 2 :]}")
    if re.search(r"[`|\\<>]|^ |^$", text):
        return "<code>" + re.sub(r"[!-,:-@\[-`{-~]", lambda match: f"&#{ord(match[0])};", text) + "</code>"
    return f"`{text}`"


def table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    def cell(column: str, value: Any) -> str:
        if value is None or isinstance(value, Text) or column in ("finding", "cause"):
            return value or ""
        return code(value) if isinstance(value, str) else readable(column, value)

    lines = [
        [column.removesuffix("_ns").replace("_", " ").capitalize() for column in columns],
        ["---:" if column.endswith(("_ns", "_bytes")) else "---" for column in columns],
        *(list(map(cell, columns, row)) for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
