"""Bounds that keep a small input from claiming unbounded memory. See docs/inputs.md."""

MESSAGE_BYTES = 2**31 - 1  # protobuf's own limit
TEXT_BYTES = 2**30
NESTING = 100  # protobuf's own limit

# Real traces compress 5 to 30 times.
DECOMPRESSED_FREE_BYTES = 32 * 2**20
DECOMPRESSION_RATIO = 300
EXPANDS_TOO_MUCH = (
    f"it expands more than {DECOMPRESSION_RATIO} times, which is past the limit; if it is genuine, decompress it first"
)
ARCHIVE_FILES = 200_000

ROWS = 100_000_000  # in memory at once
EVENTS = 700_000_000  # events in one profile. Three times this number must fit in 31 bits
ROWS_FREE = 1_000_000
BYTES_PER_ROW = 4  # real messages spend 10 bytes or more on a row
BYTES_PER_JSON_OBJECT = 12  # a Python object needs far more memory than a decoded row
RECORDS_FREE = 100_000  # untraced steps leave empty records
COUNT_ROWS_FIRST_FROM_BYTES = 4 * 2**20

TRACE_EVENT_BYTES = 16 * 2**20
TRACE_JSON_BYTES = 64 * 2**30  # decompressed
TIMELINE_EVENT_BYTES = 4 * 2**20
TIMELINE_STEP_OPS = 5_000_000
TIMELINE_DEVICES = 100_000

JOINED_BYTES = 16 * 2**30  # of one recording, decompressed
JOINED_RECORDS = 100_000
JOINED_LINES = 100_000  # lines and planes together
JOINED_ENTRIES = 1_000_000  # metadata entries and their stats

LABEL_KEY_CHARACTERS = 200
LABEL_VALUE_CHARACTERS = 10_000


def most_decompressed_bytes(compressed_bytes: int) -> int:
    return max(DECOMPRESSED_FREE_BYTES, DECOMPRESSION_RATIO * compressed_bytes)


def most_record_bytes(compressed_bytes: int) -> int:
    return min(MESSAGE_BYTES, most_decompressed_bytes(compressed_bytes))


def most_rows(message_bytes: int, in_pieces: bool = False) -> int:
    """Return how many rows, over all tables, a message of this size may give."""
    by_size = ROWS_FREE + message_bytes // BYTES_PER_ROW
    return by_size if in_pieces else min(ROWS, by_size)
