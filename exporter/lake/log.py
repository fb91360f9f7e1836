"""Read a run's log: the newest checkpoint, then the consecutive entries above it. Each is stored twice."""

import json
import re
import secrets
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from exporter.base.errors import MissingFileError, SteplakeError
from exporter.base.threads import map_all
from exporter.lake.layout import LOG, LOG_LISTING, PUBLISHED, SHARED_OWNER
from exporter.lake.records import Entry
from exporter.lake.state import RunState
from exporter.storage.filesystem import Storage

_LOG_FILE = re.compile(
    rf"(?:{LOG}/(?P<key>[a-z0-9-]+)|{PUBLISHED})/(?P<number>\d{{8,}})"
    r"(?:(?P<copy>\.[0-9a-f]{12})?(?P<checkpoint>\.checkpoint)?\.json"
    r"|-(?P<token>[0-9a-f]{12})(?:\.writing|-(?P<round>\d+)(?:\.copy)?\.claim))"
)
_ATTEMPTS = 8
_OPENING = b'{"run":'
_UNPARSABLE = (ValueError, KeyError, TypeError, AttributeError)


class DamagedLogError(SteplakeError):
    """A log entry is missing, or none of its copies parses."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem

    def __str__(self) -> str:
        return f"the log of {self.key} cannot be read: {self.problem}; run `steplake repair`"


class Claim(NamedTuple):
    """A job's bid for an entry number in one round, on a store without exclusive create. See `claims.py`."""

    number: int
    round: int
    token: str

    def paths(self, key: str) -> list[str]:
        return [f"{folder_of(key)}/{self.number:08d}-{self.token}-{self.round}{copy}.claim" for copy in ("", ".copy")]


@dataclass
class Listing:
    # By number, the paths of the copies, in the order to try them.
    entries: dict[int, list[str]] = field(default_factory=dict)
    checkpoints: dict[int, list[str]] = field(default_factory=dict)
    write_markers: list[str] = field(default_factory=list)
    claims: set[Claim] = field(default_factory=set)

    @property
    def checkpoint(self) -> int:
        return max(self.checkpoints, default=0)

    @property
    def head(self) -> int:
        return max([*self.entries, *self.checkpoints], default=0)

    @property
    def current(self) -> dict[int, list[str]]:
        """The copies of the newest checkpoint, then of each entry above it."""
        checkpoint = self.checkpoint
        above = {number: self.entries[number] for number in sorted(self.entries) if number > checkpoint}
        return ({checkpoint: self.checkpoints[checkpoint]} if checkpoint else {}) | above

    @property
    def at_risk(self) -> set[int]:
        """The entry and checkpoint numbers that have one copy, or whose killed job may have truncated the second."""
        found = {number for number, paths in self.current.items() if len(paths) < 2}
        if len(self.checkpoints) > 1 or min(self.entries, default=self.checkpoint + 1) <= self.checkpoint:
            found.add(self.checkpoint)
        return found | {claim.number for claim in self.claims}

    def is_being_written(self, number: int) -> bool:
        pending = [*map(write_marker_number, self.write_markers), *(claim.number for claim in self.claims)]
        return number == self.head and number in pending


class Unreadable(NamedTuple):
    """Why no copy of an entry or a checkpoint parses."""

    problem: str
    is_torn: bool  # every copy is only truncated, as by a kill on a store without atomic writes


def folder_of(key: str) -> str:
    return key if key == PUBLISHED else f"{LOG}/{key}"


def entry_path(key: str, number: int) -> str:
    return f"{folder_of(key)}/{number:08d}.json"


def checkpoint_path(key: str, number: int) -> str:
    return f"{folder_of(key)}/{number:08d}.checkpoint.json"


def write_marker_path(key: str, number: int, token: str) -> str:
    return f"{folder_of(key)}/{number:08d}-{token}.writing"


def write_marker_number(path: str) -> int:
    return int(path.rpartition("/")[2].partition("-")[0])


def new_copy_path(path: str) -> str:
    """Return a unique path for another copy of a log file, so that writing it cannot damage an existing copy."""
    return path.replace(".", f".{secrets.token_hex(6)}.", 1)


def list_logs(storage: Storage, key: str = "") -> defaultdict[str, Listing]:
    """List the log of one run, or of all."""
    return logs_among(storage.paths_under(folder_of(key) if key else LOG), with_published=key == PUBLISHED)


def logs_among(paths: list[str], with_published: bool = False) -> defaultdict[str, Listing]:
    listings: defaultdict[str, Listing] = defaultdict(Listing)
    for path in paths:
        if not (match := _LOG_FILE.fullmatch(path)) or not (match["key"] or with_published):
            continue
        listing, number = listings[match["key"] or PUBLISHED], int(match["number"])
        if match["round"]:
            listing.claims.add(Claim(number, int(match["round"]), match["token"]))
        elif match["token"]:
            listing.write_markers.append(path)
        else:
            copies = (listing.checkpoints if match["checkpoint"] else listing.entries).setdefault(number, [])
            # The plain name comes last: once that file is lost, a stalled job can create a false one.
            copies.insert(0 if match["copy"] else len(copies), path)
    return listings


def read_first_whole(storage: Storage, copies: list[str]) -> Entry | Unreadable:
    """Return the first of these copies that parses."""
    problem, is_torn = "", True
    for path in copies:
        data = storage.read(path)
        try:
            return Entry.from_json(data)
        except _UNPARSABLE as error:
            problem = f"{path} is damaged ({type(error).__name__}: {error})"
            is_torn &= isinstance(error, json.JSONDecodeError) and _OPENING.startswith(data[: len(_OPENING)])
    return Unreadable(problem, is_torn)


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
    if lost := next((n for n in range(checkpoint + 1, listing.head + 1) if n not in listing.entries), None):
        raise DamagedLogError(key, f"{entry_path(key, lost)} is missing")
    state = known.copy() if checkpoint <= known.head <= listing.head else RunState(key)
    unread = {number: copies for number, copies in listing.current.items() if number > state.head}
    entries = map_all(partial(read_first_whole, storage), unread.values(), storage.threads)
    for number, entry in zip(unread, entries, strict=True):
        if isinstance(entry, Entry):
            try:
                state.apply(number, entry)
            except _UNPARSABLE as error:
                raise DamagedLogError(
                    key, f"{unread[number][-1]} does not fit the entries before it ({error})"
                ) from None
        # A kill can truncate only the last file written, so use the log as it was before that file.
        elif entry.is_torn and number == checkpoint and number in listing.entries:
            older = {n: copies for n, copies in listing.checkpoints.items() if n != number}
            state = _replay(storage, known, replace(listing, checkpoints=older))
            state.at_risk.add(number)
            return state
        elif not (entry.is_torn and number > checkpoint and listing.is_being_written(number)):
            raise DamagedLogError(key, entry.problem)
    state.checkpoint, state.write_markers = checkpoint, listing.write_markers
    state.at_risk = {number for number in listing.at_risk if number <= state.head}
    state.has_torn_entry = state.head < listing.head
    return state


def fold_log(storage: Storage, state: RunState) -> int:
    """Write a checkpoint twice, delete the log files that it covers, and return the number of entries deleted."""
    key, head = state.key, state.head
    listing = list_logs(storage, key)[key]
    if head not in listing.current:
        return 0
    path, data = checkpoint_path(key, head), state.as_checkpoint().to_json()
    for name in (new_copy_path(path), path):  # copy first: writing `path` may truncate the only existing copy
        storage.put(name, data, f"{key}.{head}")
    update_listing(storage)
    folded = [number for number in sorted(listing.entries, reverse=True) if number <= head]
    storage.delete(
        [
            *(
                old
                for number, copies in listing.checkpoints.items()
                for old in copies
                if number <= head and old != path
            ),
            *(old for number in folded for old in listing.entries[number]),
            *(old for claim in sorted(listing.claims) if claim.number <= head for old in claim.paths(key)),
        ]
    )
    state.checkpoint, state.at_risk = head, set()
    return len(folded)


def update_listing(storage: Storage) -> None:
    """List the logs' files for views.sql, if the lake's path has a backslash. DuckDB cannot list such a folder."""
    written = None
    while "\\" in storage.root:  # repeat until no other job has changed the log meanwhile
        logs = list_logs(storage).values()
        paths = sorted(path for listing in logs for copies in listing.current.values() for path in copies)
        if paths == written:
            break
        storage.put(LOG_LISTING, " ".join([LOG_LISTING, *paths]).encode(), SHARED_OWNER)
        written = paths
