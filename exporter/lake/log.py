"""Read a run's log: the newest checkpoint, then the consecutive entries above it."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace

from exporter.base.errors import MissingFileError, SteplakeError
from exporter.base.threads import map_all
from exporter.lake.layout import LOG
from exporter.lake.records import Entry
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage

_LOG_FILE = re.compile(rf"{LOG}/([a-z0-9-]+)/(\d{{8,}})(\.json|\.checkpoint\.json|-[0-9a-f]{{12}}\.writing)")
_NOTE = re.compile(rf"{LOG}/([a-z0-9-]+)/(?:exporting|[0-9a-f]{{16}})\.note")
_ATTEMPTS = 8
_OPENING = b'{"run":'
UNPARSABLE = (ValueError, KeyError, TypeError, AttributeError)


class DamagedLogError(SteplakeError):
    """An entry is missing or does not parse."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem

    def __str__(self) -> str:
        return f"the log of {self.key} cannot be read: {self.problem}; run `steplake repair`"


@dataclass
class Listing:
    entries: set[int] = field(default_factory=set)
    checkpoints: set[int] = field(default_factory=set)
    markers: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def checkpoint(self) -> int:
        return max(self.checkpoints, default=0)

    @property
    def head(self) -> int:
        return max(self.entries | self.checkpoints, default=0)

    @property
    def has_leftovers(self) -> bool:
        """A job died while it folded the log."""
        return len(self.checkpoints) > 1 or any(number <= self.checkpoint for number in self.entries)

    def is_being_written(self, number: int) -> bool:
        return number == self.head and number in map(marker_number, self.markers)


def entry_path(key: str, number: int) -> str:
    return f"{LOG}/{key}/{number:08d}.json"


def checkpoint_path(key: str, number: int) -> str:
    return f"{LOG}/{key}/{number:08d}.checkpoint.json"


def marker_path(key: str, number: int, token: str) -> str:
    return f"{LOG}/{key}/{number:08d}-{token}.writing"


def marker_number(path: str) -> int:
    return int(path.rpartition("/")[2].partition("-")[0])


def note_path(key: str, name: str) -> str:
    return f"{LOG}/{key}/{name}.note"


def list_logs(storage: Storage, key: str = "") -> defaultdict[str, Listing]:
    """List the log of one run, or of all."""
    return logs_among(storage.paths_under(f"{LOG}/{key}" if key else LOG))


def logs_among(paths: list[str]) -> defaultdict[str, Listing]:
    listings: defaultdict[str, Listing] = defaultdict(Listing)
    for path in paths:
        if match := _LOG_FILE.fullmatch(path):
            listing = listings[match[1]]
            if match[3].endswith("writing"):
                listing.markers.append(path)
            else:
                (listing.entries if match[3] == ".json" else listing.checkpoints).add(int(match[2]))
        elif match := _NOTE.fullmatch(path):
            listings[match[1]].notes.append(path)
    return listings


def read_log(storage: Storage, known: RunState, listing: Listing | None = None) -> RunState:
    """Return the run's present state, reading only what `known` lacks."""
    key = known.key
    listing = listing or list_logs(storage, key)[key]
    for _ in range(_ATTEMPTS):
        try:
            state = _replay(storage, known, listing)
        except (MissingFileError, DamagedLogError) as error:
            problem = error.problem if isinstance(error, DamagedLogError) else str(error)
            listing = list_logs(storage, key)[key]
            continue
        if state.head in (known.head, listing.checkpoint):
            return state
        # Once a checkpoint has replaced an entry, a stalled job can create another of that number.
        # So entries count only if no newer checkpoint has appeared while they were being read.
        newest, listing = listing.checkpoint, list_logs(storage, key)[key]
        if listing.checkpoint <= newest:
            return state
        problem = ""
    if not problem:
        raise SteplakeError(f"the log of {key} keeps changing while it is read; try again later")
    raise DamagedLogError(key, problem)


def _replay(storage: Storage, known: RunState, listing: Listing) -> RunState:
    key, checkpoint = known.key, listing.checkpoint
    above = range(checkpoint + 1, listing.head + 1)
    if lost := next((number for number in above if number not in listing.entries), None):
        raise DamagedLogError(key, f"{entry_path(key, lost)} is missing")
    state = known.copy() if checkpoint <= known.head <= listing.head else RunState(key)
    paths = {checkpoint: checkpoint_path(key, checkpoint)} if checkpoint > state.head else {}
    paths |= {number: entry_path(key, number) for number in above if number > state.head}
    contents = map_all(storage.read, paths.values(), storage.threads)
    for (number, path), data in zip(paths.items(), contents, strict=True):
        try:
            state.apply(number, Entry.from_json(data))
        except UNPARSABLE as error:
            # Where files do not appear whole, a kill tears the last one, and the log is as it was before that.
            is_torn = isinstance(error, json.JSONDecodeError) and _OPENING.startswith(data[: len(_OPENING)])
            if is_torn and number == checkpoint and number in listing.entries:
                return _replay(storage, known, replace(listing, checkpoints=listing.checkpoints - {number}))
            if not (is_torn and number > checkpoint and listing.is_being_written(number)):
                raise DamagedLogError(key, f"{path} is damaged ({type(error).__name__}: {error})") from None
    state.checkpoint, state.markers, state.notes = checkpoint, listing.markers, listing.notes
    state.has_torn_entry = state.head < listing.head
    return state


def fold_log(storage: Storage, state: RunState) -> int:
    """Write a checkpoint, delete what it covers, and return how many entries that was."""
    key, head = state.key, state.head
    listing = list_logs(storage, key)[key]
    if head >= listing.checkpoint and head in listing.entries and not _has_checkpoint(storage, key, head, listing):
        storage.put(checkpoint_path(key, head), state.as_checkpoint().to_json(), f"{key}.{head}")
    elif head != listing.checkpoint:
        return 0
    entries = [entry_path(key, number) for number in sorted(listing.entries, reverse=True) if number <= head]
    storage.delete(entries + [checkpoint_path(key, number) for number in listing.checkpoints if number < head])
    return len(entries)


def _has_checkpoint(storage: Storage, key: str, number: int, listing: Listing) -> bool:
    """While its entry is still there, a checkpoint may be a torn one."""
    with suppress(*UNPARSABLE):
        return number in listing.checkpoints and bool(Entry.from_json(storage.read(checkpoint_path(key, number))))
    return False
