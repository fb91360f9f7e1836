"""The 64-bit HighwayHash under Riegeli's key: by highway.c, or by its Python fallback where that was not compiled."""

import struct
from importlib.util import find_spec

_IS_COMPILED = find_spec(f"{__package__}._highway") is not None
_MASK = 2**64 - 1
_KEY = struct.unpack("<4Q", b"Riegeli/records\n" * 2)
_FIRST_FACTORS = 0xDBE6D5D5FE4CCE2F, 0xA4093822299F31D0, 0x13198A2E03707344, 0x243F6A8885A308D3
_SECOND_FACTORS = 0x3BD39E10CB0EF593, 0xC0ACF169B5F18A8C, 0xBE5466CF34E90C6C, 0x452821E638D01377
_ZIPPER = 3, 12, 2, 5, 14, 1, 15, 0, 11, 4, 10, 13, 9, 6, 8, 7  # where each byte of two lanes comes from


def highway_hash(data: bytes | bytearray) -> int:
    if not _IS_COMPILED:
        return hash_in_python(data)
    from exporter.sources.riegeli import _highway

    return _highway.hash(data)


def hash_in_python(data: bytes | bytearray) -> int:
    state, left = _State(), len(data) % 32
    for lanes in struct.iter_unpack("<4Q", data[: len(data) - left]):
        state.update(lanes)
    if left:
        state.count_in(left)
        state.update(struct.unpack("<4Q", _last_packet(bytes(data[-left:]))))
    for _ in range(4):
        state.update(tuple(_swapped(state.first[lane ^ 2]) for lane in range(4)))
    parts: list[list[int]] = [state.first, state.second, state.first_factors, state.second_factors]
    return sum(part[0] for part in parts) & _MASK


def _last_packet(rest: bytes) -> bytearray:
    packet, whole = bytearray(32), len(rest) & ~3
    packet[:whole] = rest[:whole]
    if len(rest) >= 16:
        packet[28:] = rest[-4:]
    elif odd := rest[whole:]:
        packet[16:19] = odd[0], odd[len(odd) // 2], odd[-1]
    return packet


def _swapped(value: int) -> int:
    return (value >> 32 | value << 32) & _MASK


class _State:
    def __init__(self) -> None:
        self.first_factors, self.second_factors = list(_FIRST_FACTORS), list(_SECOND_FACTORS)
        self.first = [factor ^ key for factor, key in zip(_FIRST_FACTORS, _KEY, strict=True)]
        self.second = [factor ^ _swapped(key) for factor, key in zip(_SECOND_FACTORS, _KEY, strict=True)]

    def update(self, lanes: tuple[int, ...]) -> None:
        first, second = self.first, self.second
        for i, lane in enumerate(lanes):
            second[i] = (second[i] + self.first_factors[i] + lane) & _MASK
            self.first_factors[i] ^= (second[i] & 0xFFFFFFFF) * (first[i] >> 32)
            first[i] = (first[i] + self.second_factors[i]) & _MASK
            self.second_factors[i] ^= (first[i] & 0xFFFFFFFF) * (second[i] >> 32)
        for source, target in ((second, first), (first, second)):
            packed = struct.pack("<4Q", *source)
            zipped = struct.unpack("<4Q", bytes(packed[half + at] for half in (0, 16) for at in _ZIPPER))
            target[:] = [(own + more) & _MASK for own, more in zip(target, zipped, strict=True)]

    def count_in(self, size: int) -> None:
        self.first = [(value + (size << 32 | size)) & _MASK for value in self.first]
        halves = struct.unpack("<8I", struct.pack("<4Q", *self.second))
        turned = ((half << size | half >> 32 - size) & 0xFFFFFFFF for half in halves)
        self.second = list(struct.unpack("<4Q", struct.pack("<8I", *turned)))
