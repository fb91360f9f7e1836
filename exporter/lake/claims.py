"""Let exactly one job's entry take a log number, on a store that has no exclusive create.

A job tests the store by creating one file twice, and only a failed precondition proves exclusive create. If the test
fails, the job leaves `_staging/probe-failed`, and every later commit uses claims, however it reaches the lake.

A lock would have to expire after a kill, and a job that is only slow would then write without holding it. Instead the
jobs race through rounds. This needs only a store that lists what was written: no job waits for another, and no clock is
involved.

1. Write the entry as a claim of round 1, under a new token.
2. List the log, and stop if the number is taken. A claim has won if it is two rounds ahead of every claim with another
   token. With no such rival, it must reach round 2.
3. If it has not won, write an empty claim and go back to step 2. That claim repeats the highest rival if the rival is
   ahead, and is otherwise the job's current claim with the next round.
4. List once more. Unless the number is taken, write the winner's claim of round 1 as two copies of the entry.
5. Delete the claims that this job wrote.

So if a job dies late in its commit, the next job may finish that commit.
"""

import random
import secrets
import time
from contextlib import suppress

from exporter.base.errors import MissingFileError, SteplakeError
from exporter.lake import log
from exporter.lake.records import Entry
from exporter.storage.filesystem import Storage

_MOST_LISTINGS = 100
_ROUNDS_PAST_A_DEAD_JOB = 3  # a race that goes on after these has a live rival
_LONGEST_PAUSE_SECONDS = 2


def propose(storage: Storage, key: str, number: int, data: bytes) -> None:
    """Offer `data` as entry `number`, and return once some job's entry has that number. Only the log tells whose."""
    owner, claim = f"{key}.{number}", log.Claim(number, 1, secrets.token_hex(6))
    _write(storage, key, claim, data)  # the first round holds the entry, so that any job can finish it
    written, winner = [claim], None
    for _ in range(_MOST_LISTINGS):
        listing = log.list_logs(storage, key)[key]
        if _is_taken(storage, listing, number):
            break
        if winner is not None:  # it won in the previous listing, which counts only if the number is still free
            for _ in range(2):
                storage.put(log.new_copy_path(log.entry_path(key, number)), winner, owner)
            break
        rivals = [other for other in listing.claims if other.number == number and other.token != claim.token]
        leader = max(rivals, default=claim._replace(round=0))
        if leader.round < claim.round - 1:
            winner = data if claim.token == written[0].token else _entry_of(storage, key, claim)
        else:
            claim = leader if leader.round > claim.round else claim._replace(round=claim.round + 1)
            _pause(claim.round)
            _write(storage, key, claim, b"")
            written.append(claim)
    else:
        raise SteplakeError(f"other jobs keep competing for the log of {key}; try again later")
    storage.delete([path for claim in reversed(written) for path in claim.paths(key)])


def _write(storage: Storage, key: str, claim: log.Claim, data: bytes) -> None:
    """Write a claim twice, like every log file, since two entries could win if a claim were lost."""
    for path in claim.paths(key):
        storage.put(path, data, f"{key}.{claim.number}")


def _is_taken(storage: Storage, listing: log.Listing, number: int) -> bool:
    if listing.head > number or listing.checkpoint == number:
        return True
    try:
        return isinstance(log.read_first_whole(storage, listing.entries.get(number, [])), Entry)
    except MissingFileError:  # a checkpoint has replaced the entry
        return True


def _entry_of(storage: Storage, key: str, claim: log.Claim) -> bytes:
    """Return the entry in a claim's first round, or an empty entry, which unblocks the log, if both copies are gone.

    A claim is deleted once its number is taken, but it may also have been lost.
    """
    for path in claim._replace(round=1).paths(key):
        with suppress(MissingFileError):
            if isinstance(entry := log.read_first_whole(storage, [path]), Entry):
                return entry.to_json()
    return Entry("").to_json()


def _pause(round_number: int) -> None:
    """Sleep for a random time in later rounds, since two jobs that keep the same pace would tie for ever."""
    if round_number > _ROUNDS_PAST_A_DEAD_JOB:
        time.sleep(random.SystemRandom().uniform(0, min(_LONGEST_PAUSE_SECONDS, 0.01 * 2**round_number)))
