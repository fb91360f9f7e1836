"""Lengthen a real profile by playing it again and again. Usage: python -m tests.benchmarks.tiled PROFILE MEGABYTES FILE

Each pass is a little slower than the original by a factor of its own, and has its own steps and links.
"""

import random
import sys
from pathlib import Path

from tests.support import data

IDS = ("_c", "_p", "correlation_id", "flow", "group_id", "run_id", "step_id", "step_name", "step_num")
IDS_PER_PASS = 10**6
SLOWEST = 1.1


def _add_to(stat, amount):
    match field := stat.WhichOneof("value"):
        case "int64_value" | "uint64_value" if getattr(stat, field) < 2**63 - 2**40:
            setattr(stat, field, getattr(stat, field) + amount)
        case "str_value" if stat.str_value.isdigit():
            stat.str_value = str(int(stat.str_value) + amount)


def _replay(event, names, number, stretched):
    start = stretched(event.offset_ps)
    length = stretched(event.offset_ps + event.duration_ps) - start
    amounts = {"device_offset_ps": start - event.offset_ps, "device_duration_ps": length - event.duration_ps}
    for stat in event.stats:
        name = names.get(stat.metadata_id)
        if amount := number * IDS_PER_PASS if name in IDS else amounts.get(name):
            _add_to(stat, amount)
    event.offset_ps, event.duration_ps = start, length


def tile(space, size):
    lines = [line for plane in space.planes for line in plane.lines]
    starts = [(1000 * line.timestamp_ns + event.offset_ps, event) for line in lines for event in line.events]
    begins = min(start for start, _ in starts)
    period = round((max(start + event.duration_ps for start, event in starts) - begins) * (SLOWEST + 0.01))
    dice = random.Random(0)
    factors = [dice.uniform(1, SLOWEST) for _ in range(size // sum(line.ByteSize() for line in lines) - 1)]
    for plane in space.planes:
        names = {key: stat.name for key, stat in plane.stat_metadata.items()}
        for line in plane.lines:
            zero, count, line.duration_ps = begins - 1000 * line.timestamp_ns, len(line.events), 0
            for number, factor in enumerate(factors, 1):
                line.events.extend(line.events[:count])
                for event in line.events[number * count :]:
                    _replay(event, names, number, lambda ps: zero + number * period + int((ps - zero) * factor))  # noqa: B023
    return space


if __name__ == "__main__":
    recorded = data.XSpace.FromString(Path(sys.argv[1]).read_bytes())
    Path(sys.argv[3]).write_bytes(tile(recorded, int(sys.argv[2]) * 10**6).SerializeToString())
