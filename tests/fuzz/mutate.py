"""Seeded damage to bytes."""

_TELLING = [b"\x00", b"\x7f", b"\x80", b"\xff", b"\xff" * 9 + b"\x01", b"\x80\x80\x80\x80\x00", b"\xa3\x01\xa4\x01"]
_TELLING += [b"\xed\xa0\x80", b"\xc3\xa9", b"\x0b", b"\x0c", b"{", b"}", b"[", b"]", b'"', b"\n", b"\\", b"-"]


def mutate(data, dice):
    data = bytearray(data)
    for _ in range(dice.choice([1, 1, 1, 2, 4])):
        at, size = dice.randrange(len(data) + 1), dice.choice([1, 1, 2, 8, 60])
        piece, other = dice.choice(_TELLING), dice.randrange(len(data) + 1)
        match dice.randrange(7):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + size]
            case 2:
                data[at:at] = piece
            case 3:
                data[at : at + len(piece)] = piece
            case 4:
                data[at : at + size] = data[other : other + size]
            case _:
                data[at : at + 1] = bytes(byte ^ 1 << dice.randrange(8) for byte in data[at : at + 1])
    return bytes(data)
