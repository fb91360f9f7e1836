"""Read a trace's top-level keys other than its events. Any key may be missing, or of an unexpected type."""

import json
from typing import Any, NamedTuple, TypeVar

Value = TypeVar("Value")


class Gpu(NamedTuple):
    """The columns of kineto_devices."""

    model: str | None
    compute_capability: str | None
    memory_bytes: int | None
    cores: int | None


def _get(outer: object, key: str, kind: type[Value]) -> Value | None:
    value = outer.get(key) if isinstance(outer, dict) else None
    return value if type(value) is kind and not (isinstance(value, int) and abs(value) >= 2**62) else None


class Header:
    def __init__(self, text: str) -> None:
        self._keys: dict[str, Any] = json.loads(text)

    @property
    def base_ns(self) -> int:
        return _get(self._keys, "baseTimeNanoseconds", int) or 0

    @property
    def host(self) -> str:
        rank = _get(self._keys.get("distributedInfo"), "rank", int)
        return f"rank{rank}" if rank is not None and rank >= 0 else _get(self._keys, "host_name", str) or "localhost"

    def gpu(self, number: int) -> Gpu | None:
        """Return a GPU's properties. Some AMD traces list another id than kernels use; then all GPUs must match."""
        found = {}
        for entry in _get(self._keys, "deviceProperties", list) or ():
            major, minor = _get(entry, "computeMajor", int), _get(entry, "computeMinor", int)
            capability = None if major is None or minor is None else f"{major}.{minor}"
            sizes = _get(entry, "totalGlobalMem", int), _get(entry, "numSms", int)
            found[_get(entry, "id", int)] = Gpu(_get(entry, "name", str) or None, capability, *sizes)
        return found.get(number) or (next(iter(found.values())) if len(set(found.values())) == 1 else None)
