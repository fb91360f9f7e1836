from collections.abc import Callable

# Encoding, bits of a value or an index, is_unsigned, is_nullable, is_list, which statistics, and fields 1 to 3 of
# ColumnMetaData. Unsigned numbers of 32 bits are stored in 64, and those of 64 as decimals.
Layout = tuple[int, int, bool, bool, bool, int, bytes]

def encode(
    batch: object,
    picks: object | None,
    columns: tuple[Layout, ...],
    compress: Callable[[bytes], bytes],
    parts: list[bytes],
    offset: int,
    /,
) -> tuple[list[bytes], int, int]:
    """Append a row group to a file's `parts`. Return each ColumnChunk, the size before compression, and the new offset.

    `batch` is the capsule of a record batch, whose text is dictionaries without NULL entries.
    `picks` is a buffer of 64-bit row numbers, or None for all its rows.
    """
