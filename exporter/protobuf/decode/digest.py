"""The content hash of decoder.c, for the Python fallback. Trace ids depend on it, so it must never change."""

from functools import lru_cache

MASK = 2**64 - 1
_MULTIPLIER = 0x9E3779B97F4A7C15


def _stir(number: int) -> int:
    number = number * _MULTIPLIER & MASK
    return number ^ number >> 32


def mix(number: int) -> int:
    return _stir(_stir(number & MASK))


@lru_cache(maxsize=2**15)
def hash_text(text: bytes) -> int:
    """Hash a string or bytes value; the empty one hashes to 0."""
    state = _stir(len(text))
    whole = len(text) - len(text) % 8
    for start in range(0, whole, 8):
        state = _stir(state ^ int.from_bytes(text[start : start + 8], "little"))
    return mix(state ^ int.from_bytes(text[whole:], "little"))
