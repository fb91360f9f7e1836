"""The building blocks of the compiled loops."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.base import scratch
from exporter.base.errors import StorageError
from exporter.tables import columns
from exporter.tables.columns import MOST, UNKNOWN, Numbering, counting, ints_of, longs_of

VALUES = st.integers(0, 5) | st.sampled_from([UNKNOWN, -1, MOST])


@settings(max_examples=300)
@given(st.lists(st.tuples(VALUES, VALUES), max_size=40), st.booleans())
def test_sorting_is_stable(pairs, minor_falls):
    major, minor = longs_of(pair[0] for pair in pairs), longs_of(pair[1] for pair in pairs)
    wanted = sorted(range(len(pairs)), key=lambda row: (major[row], -minor[row] if minor_falls else minor[row]))
    rows = counting(0, len(pairs))
    assert columns.in_order(rows, major, minor, minor_falls).tolist() == wanted
    assert rows.tolist() == list(range(len(pairs)))


def test_pairs_keep_their_numbers_as_the_table_grows():
    dice, numbering, wanted = random.Random(0), Numbering(), {}
    pairs = [(dice.randrange(-3, 400), dice.randrange(400)) for _ in range(150_000)]
    firsts, seconds = (ints_of(column) for column in zip(*pairs, strict=True))
    numbers = columns.numbered(numbering, firsts, seconds, scratch.ints(len(pairs)))
    assert numbers.tolist() == [wanted.setdefault(pair, len(wanted) + 1) for pair in pairs]
    assert list(numbering) == list(wanted)


def test_a_sum_that_does_not_fit_stays_at_the_most():
    assert [columns.capped_sum(total, 5) for total in (UNKNOWN, 1, MOST - 4)] == [5, 6, MOST]


@pytest.mark.parametrize("row", [2, 2**31 - 1])
def test_a_loop_never_reads_past_an_array(row):
    with pytest.raises(IndexError):
        columns.take(ints_of([7, 8]), ints_of([0, row]))


def test_a_large_array_keeps_its_values_when_its_pages_are_handed_back(monkeypatch):
    checks = iter(range(10**9))
    monkeypatch.setattr(scratch, "_holds_too_much", lambda: next(checks) >= 0)
    rows = counting(0, scratch.IN_MEMORY_BYTES)
    while next(checks) < 3:
        scratch.time.sleep(0.05)
    assert rows[:: 2**10].tolist() == list(range(0, len(rows), 2**10))


def test_without_room_for_temporary_files_the_message_says_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setattr(scratch.tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(StorageError, match="set TMPDIR"):
        scratch.longs(scratch.IN_MEMORY_BYTES)
