"""Normalize the many spellings of a device name to one short form, such as `worker:1/GPU:0`.

Tracers omit the task from a device's name. The task is filled in if only one task of the trace has such a device.
"""

import re
from functools import lru_cache
from typing import NamedTuple

UNKNOWN_DEVICE = "unknown"

_NAME = re.compile(
    r"(?:/job:(?P<job>[^/]+))?(?:/replica:(?P<replica>\d{1,9}))?(?:/task:(?P<task>\d{1,9}))?"
    r"/?(?:(?P<host>host:CPU)|(?:device:)?(?P<type>[A-Z][A-Z0-9_]*):(?P<number>\d{1,9}))(?P<lane>[/ ].*)?",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)


class DeviceName(NamedTuple):
    task: str | None  # with its slash; "" on a local run, and None if the name does not say
    unit: str
    is_executor: bool  # False for what a tracer wrote: streams, memcpy and /host:CPU


@lru_cache(maxsize=4096)
def parse_device(raw: str) -> DeviceName:
    match = _NAME.fullmatch(raw)
    if not match:
        return DeviceName("", raw or UNKNOWN_DEVICE, True)
    unit = "CPU:0" if match["host"] else f"{match['type'].upper()}:{int(match['number'])}"
    job, replica, index = match["job"], int(match["replica"] or 0), int(match["task"] or 0)
    if job is None:
        task = None
    elif (job, replica, index) == ("localhost", 0, 0):
        task = ""
    else:
        task = f"{job}:{index}/" + (f"replica:{replica}/" if replica else "")
    return DeviceName(task, unit, not (match["host"] or match["lane"]))


@lru_cache(maxsize=256)
def short_names(raw_names: tuple[str, ...]) -> tuple[str, ...]:
    """Return short names for one message's devices. A missing task is taken from the only matching executor."""
    names = [parse_device(raw) for raw in raw_names]
    tasks: dict[str, set[str]] = {}
    for name in names:
        if name.is_executor and name.task is not None:
            tasks.setdefault(name.unit, set()).add(name.task)
    only_task = {unit: found.pop() for unit, found in tasks.items() if len(found) == 1}
    return tuple((only_task.get(name.unit, "") if name.task is None else name.task) + name.unit for name in names)
