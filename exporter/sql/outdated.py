"""Tell which runs have derived data from older rules."""

from collections.abc import Iterable

from exporter.families.registry import rule_versions
from exporter.lake.records import DataFile

ADVICE = "its steps and causes were derived by an older release, and may be wrong; run `steplake refresh`"


def outdated_tables(files: Iterable[DataFile]) -> set[str]:
    return {file.place.table for file in files if file.rule < rule_versions().get(file.place.table, 0)}
