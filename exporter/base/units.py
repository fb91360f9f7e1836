"""Format numbers for people to read."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from exporter.base.errors import UsageError


def _scaled(value: float, step: int, units: tuple[str, ...]) -> str:
    power = 0
    while abs(value) >= 999.5 and power < len(units) - 1:
        value, power = value / step, power + 1
    digits = 0 if power == 0 or abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return f"{value:,.{digits}f} {units[power]}"


def duration(nanoseconds: float) -> str:
    return _scaled(nanoseconds, 1000, ("ns", "us", "ms", "s"))


def size(count: float) -> str:
    return _scaled(count, 1000, ("B", "kB", "MB", "GB", "TB"))


def flops(count: float) -> str:
    return _scaled(count, 1000, ("FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP"))


def whole_percent(fraction: float) -> str:
    """Format a fraction as a whole percentage. Only exactly 0 and 1 give 0% and 100%."""
    return "under 1%" if 0 < fraction < 0.005 else "over 99%" if 0.995 <= round(fraction, 9) < 1 else f"{fraction:.0%}"


def percent(fraction: float) -> str:
    return f"{fraction:.1%}"


def moment(nanoseconds: int) -> str:
    seconds, rest = divmod(nanoseconds, 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}.{rest // 1000:06d}"


def iso_moment(nanoseconds: int) -> str:
    return f"{moment(nanoseconds).replace(' ', 'T')}Z"


def in_natural_order(name: str) -> list[str | tuple[int, str]]:
    """A sort key that puts run-2 before run-10."""
    return [(len(part), part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[object], most: int = 8) -> str:
    words = [*map(str, items[:most]), *([f"{len(items) - most:,} more"] if len(items) > most else [])]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def pairs(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in labels.items())


def times(ratio: float) -> str:
    """Format a ratio of two durations as "N times as long" or "N times as fast"."""
    return f"{ratio:,.2f} times as long" if round(ratio, 2) >= 1 else f"{1 / ratio:,.2f} times as fast"


def seconds_in(span: str | timedelta, what: str) -> float:
    """Return the seconds in a span such as 12h. The unit m is refused, since it may mean minutes or months."""
    if isinstance(span, timedelta) and span >= timedelta(0):
        return span.total_seconds()
    if isinstance(span, str) and (match := re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([shdw])", span.strip().lower())):
        return float(match[1]) * {"s": 1, "h": 3600, "d": 86400, "w": 7 * 86400}[match[2]]
    raise UsageError(f"give the {what} in seconds, hours, days or weeks, such as 12h, 30d or 8w")
