"""Let exactly one job's entry take a number, on a store that has no exclusive create.

A lock would have to expire after a kill, and a job that is only slow would then write without it. Instead the jobs race
through rounds. Each writes a claim and lists the others. It takes over any claim that is ahead of its own, and a claim
that is two rounds ahead of all rivals has won. This needs only a store that lists what was written.

A job tests the store by creating one file twice. Only a failed precondition proves exclusive create. A job that finds
none leaves `_staging/probe-failed`, and every later commit then does without, however it reaches the lake. Jobs agree
on an entry as follows, which needs only a store that lists what was written. No job waits for another, and no clock is
involved.

1. Write the entry as a claim of round 1, under a new token.
2. List the log. Stop if the entry is taken. If the claim is two rounds ahead of all with another token, and of round 0,
   it has won.
3. Otherwise write an empty claim and go back to step 2: the highest of the others if that is ahead, or else one's own
   with the next round.
4. List once more. Unless the entry is taken, write the winner's claim of round 1 as two copies of the entry.
5. Delete one's claims.

So the commit of a job that died in its last moments may be finished by the next.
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
    """Return once some job's entry has this number. Only the log tells whose."""
    owner, claim = f"{key}.{number}", log.Claim(number, 1, secrets.token_hex(6))
    _write(storage, key, claim, data)  # the first round holds the entry, so that any job can finish it
    written, winner = [claim], None
    for _ in range(_MOST_LISTINGS):
        listing = log.list_logs(storage, key)[key]
        if _is_taken(storage, listing, number):
            break
        if winner is not None:  # by the listing before this one, which would be void had the entry been taken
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
    """Twice, like all of the log, since two entries could win if a claim were lost."""
    for path in claim.paths(key):
        storage.put(path, data, f"{key}.{claim.number}")


def _is_taken(storage: Storage, listing: log.Listing, number: int) -> bool:
    if listing.head > number or listing.checkpoint == number:
        return True
    try:
        return isinstance(log.read_first_whole(storage, listing.entries.get(number, [])), Entry)
    except MissingFileError:  # a checkpoint has replaced it
        return True


def _entry_of(storage: Storage, key: str, claim: log.Claim) -> bytes:
    """A claim is deleted once its number is taken. If it was wholly lost instead, an empty entry unblocks the log."""
    for path in claim._replace(round=1).paths(key):
        with suppress(MissingFileError):
            if isinstance(entry := log.read_first_whole(storage, [path]), Entry):
                return entry.to_json()
    return Entry("").to_json()


def _pause(round_number: int) -> None:
    """Two jobs that keep in step would tie for ever."""
    if round_number > _ROUNDS_PAST_A_DEAD_JOB:
        time.sleep(random.SystemRandom().uniform(0, min(_LONGEST_PAUSE_SECONDS, 0.01 * 2**round_number)))
