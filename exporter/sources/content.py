"""The container and the kind of message that a file holds."""

from typing import NamedTuple

from exporter.families.inputs import InputKind

# The containers, by their names in the log. A kind's envelope is also a container, framed as TFRecord.
BINARY, TEXT, JSON, PRINTED = "binary", "text", "json", "printed"  # read whole
TFRECORD, DELIMITED, JSON_LINES = "tfrecord", "delimited", "json_lines"  # read record by record
JSON_TRACE, RIEGELI = "rendered", "riegeli"  # streamed, but from the start each time
FOREIGN = "foreign"  # not an input, though a user might expect it to be one


class Content(NamedTuple):
    container: str
    kind: InputKind

    @property
    def is_enveloped(self) -> bool:
        return self.kind.envelope is not None and self.container == self.kind.envelope.container
