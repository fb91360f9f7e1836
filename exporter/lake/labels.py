"""A run's labels: what they may hold, and how they change."""

from collections.abc import Mapping

from exporter.base import limits
from exporter.base.errors import UsageError
from exporter.base.text import is_unicode
from exporter.lake.commit import Attempt, fold_if_due, races
from exporter.lake.records import Entry
from exporter.lake.root import Lake
from exporter.lake.state import RunState

Labels = Mapping[str, str | int | float]


def checked(labels: Labels | None) -> dict[str, str]:
    """Validate the labels and return them as text. Errors never quote a value, since a mistaken one may be a secret."""
    if labels is not None and not isinstance(labels, Mapping):
        raise UsageError("labels must be a mapping of keys to values")
    found = {}
    for key, value in (labels or {}).items():
        if not isinstance(key, str) or not key.strip() or "=" in key or len(key) > limits.LABEL_KEY_CHARACTERS:
            raise UsageError(f"a label's key must be 1 to {limits.LABEL_KEY_CHARACTERS} characters of text, without =")
        if key != key.strip():
            raise UsageError(f"the label {key!r} has a space around its key")
        if not isinstance(value, str | int | float):
            raise UsageError(f"the label {key!r} must be text or a number, not {type(value).__name__}")
        text = found[key] = str(value)
        if len(text) > limits.LABEL_VALUE_CHARACTERS:
            raise UsageError(f"the label {key!r} is longer than {limits.LABEL_VALUE_CHARACTERS:,} characters")
        if not is_unicode(key + text):
            raise UsageError(f"the label {key!r} is not Unicode text")
    return found


def set_labels(lake: Lake, state: RunState, labels: dict[str, str]) -> RunState:
    """Commit the labels that differ from the run's. An empty value removes one."""
    for _ in races(state.run):
        changed = {key: value for key, value in labels.items() if state.labels.get(key, "") != value}
        if not changed or not state.files:
            break
        with Attempt(lake.storage, state) as attempt:
            won = attempt.commit(Entry(state.run, labels=changed))
        state = attempt.state
        if won:
            fold_if_due(lake.storage, state)
            break
    return state
