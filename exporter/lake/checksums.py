"""Check a committed file, or a range of it, against the checksums in the log."""

import google_crc32c

from exporter.base.errors import DamagedFileError
from exporter.lake.records import DataFile
from exporter.storage.filesystem import Storage

BLOCK_BYTES = 32 * 1024  # counted from a file's end, so that the first block holds the footer of most files
_DIGITS = 8


def of_blocks(data: bytes) -> str:
    """Return the CRC-32C of each block in hexadecimal, from the last block to the first."""
    ends = range(len(data), 0, -BLOCK_BYTES)
    return "".join(f"{google_crc32c.value(data[max(0, end - BLOCK_BYTES) : end]):0{_DIGITS}x}" for end in ends)


def whole_blocks(size: int, start: int, end: int) -> tuple[int, int]:
    """Widen a range of a file to the blocks that it touches."""
    return max(0, start - (start - size) % BLOCK_BYTES), end + (size - end) % BLOCK_BYTES


def check_blocks(file: DataFile, blocks: str, data: bytes, start: int, end: int) -> None:
    """Raise DamagedFileError unless `data`, read from a range of whole blocks, matches those blocks' checksums."""
    skipped = (file.size - end) // BLOCK_BYTES
    if len(data) != end - start or not blocks.startswith(of_blocks(data), skipped * _DIGITS):
        raise _damaged(file)


def read_checked(storage: Storage, file: DataFile) -> bytes:
    data = storage.read(file.path)
    if (len(data), google_crc32c.value(data)) != (file.size, file.crc32c):
        raise _damaged(file)
    return data


def _damaged(file: DataFile) -> DamagedFileError:
    return DamagedFileError(f"{file.path} is damaged; run `steplake repair`")
