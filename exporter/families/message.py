"""One message on its way from a source to the lake."""

from dataclasses import dataclass
from typing import Any

from exporter.protobuf.split import SplitMessage
from exporter.protobuf.wire import Payload


@dataclass
class Message:
    family: str
    payload: Payload | SplitMessage
    source: str
    offset: int
    step: int | None = None
    step_origin: str | None = None
    tag: str | None = None
    wall_time: float | None = None
    is_converted: bool = False  # converted from JSON, so an original copy supersedes it
    doubt: str = ""  # why a converted trace may be wrong
    stages: tuple[int, ...] = ()  # if it was joined from records: the digests of its shorter versions, then its own
    shorter: Payload | None = None  # the part of the payload that its file held at an earlier export

    @property
    def whole(self) -> Payload:
        return bytes(self.payload) if isinstance(self.payload, SplitMessage) else self.payload

    def __getstate__(self) -> dict[str, Any]:
        # A memoryview cannot be pickled.
        return {name: bytes(value) if isinstance(value, memoryview) else value for name, value in vars(self).items()}
