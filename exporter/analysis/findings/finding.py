"""The type of a finding about a run."""

from dataclasses import dataclass
from enum import IntEnum


class Severity(IntEnum):
    """Findings are listed in this order."""

    REGRESSION = 0
    DOUBT = 1  # a recording problem, which affects every figure listed after it
    FAULT = 2
    NOTE = 3


@dataclass(frozen=True)
class Finding:
    """A finding. `sentence` refers to `names` as {0}, {1} and so on, so that a page can format them as code."""

    level: Severity
    title: str
    sentence: str
    names: tuple[str, ...]
    advice: str
    evidence: str  # a short query for the supporting rows
    share: float | None = None  # the largest share of the run's time that a fix could save
    rule: str = ""  # the query that raised it


def as_text(text: str) -> str:
    """Escape braces, so that they are not read as placeholders in a finding's sentence."""
    return text.replace("{", "{{").replace("}", "}}")
