"""Recorded traces, and small made-up ones whose answers can be worked out by hand."""

import json
import struct
from pathlib import Path

from exporter.protobuf import wire
from exporter.protobuf.pool import message_class
from exporter.sources.framing import masked_crc

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
EXAMPLES = ROOT / "examples" / "logs"
PROFILES = ROOT / "examples" / "profiles"
SESSIONS = ["cluster", "cnn", "cnn_bfc", "cnn_extras", "cnn_regressed", "cnn_rerun", "rnn", "tf115", "tf115_queue"]
EVENTS = "events.out.tfevents.1.host"
CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
GPU = "/job:localhost/replica:0/task:0/device:GPU:0"
EPOCH_MICROS = 1_700_000_000_000_000

StepStats, RunMetadata, Event, XSpace = map(message_class, ("StepStats", "RunMetadata", "Event", "profiler.XSpace"))


def events_folder(name):
    return EXAMPLES / name if (EXAMPLES / name).exists() else DATA / name / "events"


def expected(name):
    return json.loads((DATA / name / "expected.json").read_text())


def cnn_steps():
    return {step: (DATA / f"cnn/run_metadata/step_{step}.pb").read_bytes() for step in range(10, 90, 10)}


def node(name, start, length, op="Op", inputs="", **fields):
    """An executor row. Times are microseconds after the step began."""
    return {
        "node_name": name,
        "timeline_label": f"{name} = {op}({inputs})" if op else "",
        "all_start_micros": EPOCH_MICROS + start,
        "op_end_rel_micros": length,
        "all_end_rel_micros": length,
        **fields,
    }


def memory(*records, allocator="cpu", **fields):
    """A node's `memory`, from (microsecond, bytes) pairs."""
    entries = [{"alloc_micros": EPOCH_MICROS + at, "alloc_bytes": size} for at, size in records]
    total = sum(size for _, size in records if size > 0)
    return [{"allocator_name": allocator, "total_bytes": total, "allocation_records": entries, **fields}]


def stats(devices):
    """A StepStats from {device: nodes}, or from the nodes of one CPU."""
    devices = devices if isinstance(devices, dict) else {CPU: devices}
    return StepStats(dev_stats=[{"device": device, "node_stats": nodes} for device, nodes in devices.items()])


def profile(planes, host="vm"):
    """An XSpace from {plane: {line: [(name, start_ns, duration_ns, stats)]}}."""
    space = XSpace(hostnames=[host] if host else [])
    for plane_name, lines in planes.items():
        plane, ids = space.planes.add(name=plane_name), {}
        for line_name, events in lines.items():
            line = plane.lines.add(name=line_name)
            for name, start, length, event_stats in events:
                key = ids.setdefault(name, len(ids) + 1)
                plane.event_metadata[key].name = name
                event = line.events.add(metadata_id=key, offset_ps=start * 1000, duration_ps=length * 1000)
                for stat, value in event_stats.items():
                    key = ids.setdefault(stat, len(ids) + 1)
                    plane.stat_metadata[key].name = stat
                    event.stats.add(
                        metadata_id=key, **{"str_value" if isinstance(value, str) else "int64_value": value}
                    )
    return space


def with_program(space, name, module):
    """Store an HloModuleProto's fields, or some bytes, as the profiler does."""
    plane = space.planes.add(name="/host:metadata", stat_metadata={1: {"name": "Hlo Proto"}})
    plane.event_metadata[9].name = name
    stored = (
        module if isinstance(module, bytes) else message_class("xla.HloProto")(hlo_module=module).SerializeToString()
    )
    plane.event_metadata[9].stats.add(metadata_id=1, bytes_value=stored)
    return space


def tfrecord(*records):
    sizes = [struct.pack("<Q", len(record)) for record in records]
    return b"".join(
        part + struct.pack("<I", masked_crc(part)) for pair in zip(sizes, records, strict=True) for part in pair
    )


def delimited(*records):
    return b"".join(wire.varint(len(record)) + record for record in records)


def event(step, run_metadata, tag=None):
    tagged = {"tag": f"step{step}" if tag is None else tag, "run_metadata": run_metadata}
    return tfrecord(Event(wall_time=1.5, step=step, tagged_run_metadata=tagged).SerializeToString())


def small_step(step):
    """A RunMetadata of one node, named after its step."""
    return RunMetadata(step_stats=stats([node(f"op{step}", 0, 5)])).SerializeToString()


def small_events(steps):
    return b"".join(event(step, small_step(step)) for step in steps)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
