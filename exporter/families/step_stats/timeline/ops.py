"""A timeline's op events as NodeExecStats."""

from collections.abc import Mapping

from exporter.families.device_names import parse_device
from exporter.families.step_stats.op_names import COPY
from exporter.families.step_stats.timeline.events import Event
from exporter.protobuf.pool import message_class

Op = tuple[int, int, int, str, str, str]  # pid, start, length, name, type, inputs

SOURCE = "_SOURCE"
ON_EVERY_DEVICE = {SOURCE, "RecvTensor"}
_NO_TYPE = "unknown"


def read_op(event: Event) -> Op:
    args, inputs = event["args"], list[str]()
    name, kind = args["name"], args["op"]
    while (key := f"input{len(inputs)}") in args:
        inputs.append(args[key])
    if type(name) is not str or type(kind) is not str:
        raise ValueError("its name and op must be text")
    return _whole(event, "pid"), _whole(event, "ts"), _whole(event, "dur"), name, kind, ", ".join(inputs)


def _whole(event: Event, key: str) -> int:
    value = event[key]
    if type(value) not in (int, float) or not -(2**61) < value < 2**61 or value != int(value):
        raise ValueError(f"its {key} must be a whole number")
    return int(value)


def step_stats(ops: list[Op], devices: Mapping[int, str]) -> bytes:
    """Return the ops as a serialized StepStats, with names and labels in the executor's and tracers' formats."""
    step = message_class("StepStats")()
    lists = {pid: step.dev_stats.add(device=devices[pid]).node_stats for pid in sorted(devices)}
    is_cut = {pid: "/stream:" in device or "/memcpy" in device for pid, device in devices.items()}
    units = {pid: parse_device(device).unit for pid, device in devices.items()}
    copy_lanes = {pid for pid, device in devices.items() if "memcpy" in device.lower()}
    copies = {
        (units[pid], start, length, name.split(":")[0]) for pid, start, length, name, *_ in ops if pid in copy_lanes
    }
    for pid, start, length, name, kind, inputs in ops:
        if is_cut[pid]:
            # The timeline drops the text that marks a copy, so look for the same event on a memcpy lane.
            label = COPY if not kind or (units[pid], start, length, name) in copies else ""
            name = name if kind in ("", _NO_TYPE) else f"{name}:{kind}"
        else:
            label = "" if kind == _NO_TYPE else f"{name} = {kind}({inputs})"
        lists[pid].add(node_name=name, timeline_label=label, all_start_micros=start, all_end_rel_micros=length)
    encoded: bytes = step.SerializeToString()
    return encoded
