"""Label runs that are already in the lake."""

from typing import TypedDict

from exporter.lake.labels import Labels, checked, set_labels
from exporter.lake.root import Lake
from exporter.storage.filesystem import Location, Options
from exporter.upkeep.prepare import UPKEEP


class RunLabels(TypedDict):
    run: str
    labels: dict[str, str]


class Labelled(TypedDict):
    runs: list[RunLabels]
    warnings: list[str]


def label(
    lake: Location, labels: Labels | None = None, *, run: str, storage_options: Options | None = None
) -> Labelled:
    """Set labels on a run, or on all that a glob matches, and return every label that they then have.

    An empty value removes a label. Without `labels`, nothing is written.
    """
    wanted = checked(labels)
    opened = Lake(lake, storage_options)
    states = opened.whole_runs(run)
    if wanted:
        opened.prepare_for_writing(UPKEEP)
    states = [state for state in (set_labels(opened, state, wanted) for state in states) if state.files]
    if wanted:
        opened.warnings += opened.publish(None, states)
    if not states:
        raise opened.no_such_run(run)
    return Labelled(
        runs=[RunLabels(run=state.run, labels=dict(sorted(state.labels.items()))) for state in states],
        warnings=opened.warnings,
    )
