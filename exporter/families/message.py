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
    is_converted: bool = False  # it gives way to any other copy of its step
    doubt: str = ""  # about a converted trace
    stages: tuple[int, ...] = ()  # if it was joined from records: the digests of its shorter versions, then its own
    shorter: Payload | None = None  # its beginning, up to where its file ended at an earlier export

    @property
    def whole(self) -> Payload:
        return bytes(self.payload) if isinstance(self.payload, SplitMessage) else self.payload

    def __getstate__(self) -> dict[str, Any]:
        # A memoryview cannot travel to another process.
        return {name: bytes(value) if isinstance(value, memoryview) else value for name, value in vars(self).items()}
