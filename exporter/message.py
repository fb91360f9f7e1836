"""One message on its way from a source to the lake."""

from dataclasses import dataclass
from typing import Any

# The root message of each family. Every input is brought into one of these shapes.
FAMILY_ROOTS = {
    "step_stats": "StepStats",
    "device_attributes": "DeviceAttributes",
    "model": "data.model.ModelProto",
    "xspace": "profiler.XSpace",
}
STEPPED_FAMILIES = ("step_stats", "model")  # devices have no step, and a profile spans many


@dataclass
class Message:
    family: str
    payload: bytes | memoryview
    source: str
    offset: int
    step: int | None = None
    step_origin: str | None = None
    tag: str | None = None
    wall_time: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        # A memoryview cannot travel to another process.
        return vars(self) | {"payload": bytes(self.payload)}
