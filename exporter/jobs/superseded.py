"""Remove traces that a fuller copy supersedes: a timeline by its proto, a truncated profile by the whole file."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from exporter.base.threads import look_ahead
from exporter.base.units import counted
from exporter.families.copies import Copies
from exporter.families.definition import ConvertingFamily
from exporter.families.registry import FAMILIES
from exporter.jobs.swap import Swap
from exporter.lake.commit import Attempt
from exporter.lake.data_file import read_file
from exporter.lake.records import DataFile, Entry
from exporter.storage.filesystem import Storage

if TYPE_CHECKING:
    from exporter.jobs.task import TaskResult

_CONVERTED_TABLES = {family.converted_table for family in FAMILIES.values() if isinstance(family, ConvertingFamily)}
_FILES_AHEAD = 4


class SupersededTraces:
    """Finds the superseded traces among those that an attempt has written and those in the `stored` files."""

    def __init__(self, attempt: Attempt, results: "list[TaskResult]", stored: list[DataFile]) -> None:
        self._attempt, self._stored, self._first_serial = attempt, stored, len(results) + 1
        new, new_ids = Copies(), {trace_id for result in results for trace_id in result.trace_ids}
        for result in results:
            new.add(result.copies)
        self._warnings = results[0].warnings if results else []
        old, known = Copies(), attempt.state.traces if stored else set()
        if new.fingerprints and (_has_converted(stored) or set(new.converted) - new.superseded(())):
            old = stored_copies(attempt.storage, stored)
        old.add(new)
        found = old.superseded(known | new_ids) if old.outgrown or old.converted else set()
        self.new, self._old, self._outgrown = found & new_ids, found - new_ids, new.outgrown

    def left_out_of(self, entry: Entry) -> Entry:
        """Return the entry without the superseded traces' rows. Their ids stay, so that they are not exported again."""
        entry = replace(entry, traces=list(dict.fromkeys([*entry.traces, *self.new, *self._outgrown])))
        if not self.new and not self._old:
            return entry
        swap = Swap(self._attempt, first_serial=self._first_serial)
        swap.remove(self.new, entry.add)
        unwritten = set(swap.entry().remove)
        if replaced := swap.remove(self._old, self._stored):
            self._warnings.append(("", f"{counted(len(replaced), 'stored trace')} gave way to a fuller copy"))
        self._attempt.storage.delete(sorted(unwritten))
        changes = swap.entry()
        return replace(
            entry,
            add=[*(file for file in entry.add if file.path not in unwritten), *changes.add],
            remove=[*entry.remove, *(path for path in changes.remove if path not in unwritten)],
        )


def _has_converted(files: list[DataFile]) -> bool:
    return any(file.place.table in _CONVERTED_TABLES for file in files)


def stored_copies(storage: Storage, files: Iterable[DataFile]) -> Copies:
    copies, files = Copies(), list(files)
    for family in FAMILIES.values():
        if isinstance(family, ConvertingFamily):
            for name, columns in (family.fingerprint_source, (family.converted_table, ())):
                read = partial(read_file, storage, columns=list(columns) or None)
                for table in look_ahead(read, [file for file in files if file.place.table == name], _FILES_AHEAD):
                    copies.learn(family, {name: table})
    return copies


def remove_superseded(attempt: Attempt) -> Entry | None:
    """Return an entry that removes the superseded traces, if any, which a rebuilt log may have brought back."""
    files = list(attempt.state.files.values())
    if not _has_converted(files) or not (found := stored_copies(attempt.storage, files).superseded(())):
        return None
    swap = Swap(attempt)
    swap.remove(found, files)
    return swap.entry()
