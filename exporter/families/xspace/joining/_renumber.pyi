def renumber(
    line: memoryview, events: bytes | None, stats: bytes | None, shift: int, most_bytes: int, most_events: int, /
) -> tuple[int, int, bytes]:
    """Return how many bytes of the line were used, how many events they held, and those events renumbered.

    Each map is sorted pairs of int64. Raises ValueError if the line is malformed.
    """
