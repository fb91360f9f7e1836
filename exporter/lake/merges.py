"""Which of a run's files are worth merging."""

from collections import defaultdict

from exporter.lake.layout import NO_STEP, DataPath
from exporter.lake.records import DataFile
from exporter.lake.state import RunState

PARTITION_ROWS = 2_000_000  # over all tables; this bounds the memory of a merge
DUE_AFTER_COMMITS = 100
ADVICE = "its many small files slow down queries; run `steplake compact`"

Merge = tuple[DataPath, list[DataFile]]  # the destination, and the files to merge


def is_due(state: RunState) -> bool:
    if state.head < DUE_AFTER_COMMITS:
        return False
    merges = [merge for group in _groups(state) for merge in _merges_in(group)]
    return len({file.place.number for _, files in merges for file in files}) >= DUE_AFTER_COMMITS


def next_merges(state: RunState) -> list[Merge]:
    """Return the merges of the first group of partitions that has any."""
    return next(filter(None, map(_merges_in, _groups(state))), [])


def _groups(state: RunState) -> list[list[DataFile]]:
    partitions: dict[str | None, list[DataFile]] = defaultdict(list)
    for file in state.files.values():
        partitions[file.place.step_from].append(file)
    groups = [partitions.pop(stepless, []) for stepless in (None, NO_STEP)]
    rows = PARTITION_ROWS
    for step_from in sorted(partitions, key=lambda step: int(step or 0)):
        added = sum(file.rows for file in partitions[step_from])
        if rows + added > PARTITION_ROWS:
            groups.append([])
            rows = 0
        groups[-1] += partitions[step_from]
        rows += added
    return groups


def _merges_in(group: list[DataFile]) -> list[Merge]:
    folders: dict[DataPath, list[list[DataFile]]] = defaultdict(lambda: [[]])
    for file in group:
        folder = file.place._replace(step_from=group[0].place.step_from, number=0, token="")
        if sum(f.rows for f in folders[folder][-1]) + file.rows > PARTITION_ROWS:
            folders[folder].append([])
        folders[folder][-1].append(file)
    return [
        (folder, files)
        for folder, chunks in folders.items()
        for files in chunks
        if len(files) > 1 or (files and files[0].place.step_from != folder.step_from)
    ]
