"""One thing that matters about a run."""

from dataclasses import dataclass
from enum import IntEnum


class Severity(IntEnum):
    """Findings are listed in this order."""

    REGRESSION = 0
    DOUBT = 1  # it qualifies every figure below it
    FAULT = 2
    NOTE = 3


@dataclass(frozen=True)
class Finding:
    """Names in `sentence` stand as {0}, {1} and so on, so that a page can set them apart."""

    level: Severity
    title: str
    sentence: str
    names: tuple[str, ...]
    advice: str
    evidence: str  # a short query for the rows that show it
    share: float | None = None  # of the run's time, which mending it could win at most
    rule: str = ""  # the query that raised it


def as_text(text: str) -> str:
    """Keep braces in a sentence from standing for names."""
    return text.replace("{", "{{").replace("}", "}}")
