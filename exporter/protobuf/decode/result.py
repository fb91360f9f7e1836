"""What a decoder returns."""

from dataclasses import dataclass

import pyarrow as pa

from exporter.protobuf.decode.plan import Level


@dataclass(frozen=True)
class Rows:
    """Every element of one repeated field, over a batch of messages, in wire order."""

    level: Level
    offsets: pa.Array  # where the rows of each parent row begin, as in an Arrow list
    parents: pa.Array  # the row of the parent level that holds each row
    ordinals: pa.Array  # position within that parent
    serials: pa.Array  # position within the message
    columns: dict[str, pa.Array]  # by path; strings and bytes are dictionary arrays

    def __len__(self) -> int:
        return len(self.parents)


@dataclass(frozen=True)
class Decoded:
    levels: dict[str, Rows]  # by path; "" has one row per accepted message
    digests: list[int]  # of the accepted messages: the same for equal content, in any map order
    refusals: dict[int, str]  # the error for each rejected message, by its index in the input


def too_many_rows(message_bytes: int, most: int) -> str:
    return f"it holds more than {most:,} rows, the limit for a message of {message_bytes:,} bytes"
