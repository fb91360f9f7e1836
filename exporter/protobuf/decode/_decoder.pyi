from typing import TypeAlias

# Addresses of values and validity; then a dictionary's length, offsets, text and text size.
Column: TypeAlias = tuple[int, int, int, int, int, int]
# Row count; addresses of offsets, parents, ordinals and serials; columns.
Level: TypeAlias = tuple[int, int, int, int, int, list[Column]]
# A message's digest; then any error, its offset, and whether it is that of too many rows.
Outcome: TypeAlias = tuple[int, str | None, int, bool]

# Its bytes and the most rows that it may give; for a part, also its first element's ordinal and its depth.
Input: TypeAlias = tuple[bytes | memoryview, int] | tuple[bytes | memoryview, int, int, int]

def decode(
    fields: bytes,
    levels: bytes,
    messages: list[Input],
    count_first_from: int,
    level_left_out: int = 0,
    run_bytes: int = 0,
    run_digests: bytes = b"",
    /,
) -> tuple[object, list[Level], list[Outcome], bytes]:
    """Return the owner of all buffers, the levels, how each message fared, and the array of Run that was left out."""

def keep_freed_memory() -> None:
    """Have glibc keep one batch's memory for the next. This affects the whole process."""
