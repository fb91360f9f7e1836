"""Make up a profile of any size. Usage: python -m tests.benchmarks.made_up tpu|host|gpu|continuous STEPS FILE

Events are encoded as arrays, since protobuf would take many minutes. NumPy would slow the import of pyarrow in every
timed process, so this runs in TensorFlow's environment.
"""

import io
import sys

import numpy as np

from exporter.protobuf import wire
from tests.support import data
from tests.support.riegeli import RiegeliWriter

US = 10**6  # picoseconds
OPS = 3000


def _varint(values):
    """Like the next three, return a row of bytes for each value, and which of them count."""
    shifted = np.asarray(values, np.int64).reshape(-1, 1) >> np.arange(0, max(7, int(np.max(values)).bit_length()), 7)
    is_used = shifted > 0
    is_used[:, 0] = True
    return (shifted & 127 | (shifted > 127) << 7).astype(np.uint8), is_used


def _joined(*parts):
    count = max(len(content) for content, _ in parts)
    return tuple(
        np.hstack([np.broadcast_to(part[side], (count, part[side].shape[1])) for part in parts]) for side in (0, 1)
    )


def _number(field, values):
    return _joined(_varint(field << 3), _varint(values))


def _message(field, *parts):
    content = _joined(*parts)
    return _joined(_varint(field << 3 | 2), _varint(content[1].sum(axis=1)), content)


class _Plane:
    def __init__(self):
        self.proto, self._ids, self._lines = data.XSpace().planes.add(), {}, {}

    def stat(self, name):
        key = self._ids.setdefault(name, len(self._ids) + 1)
        self.proto.stat_metadata[key].id, self.proto.stat_metadata[key].name = key, name
        return key

    def named(self, name, display_name="", **stats):
        key = len(self.proto.event_metadata) + 1
        entry = self.proto.event_metadata[key]
        entry.id, entry.name, entry.display_name = key, name, display_name
        for stat, value in stats.items():
            kind = "str_value" if isinstance(value, str) else "uint64_value"
            entry.stats.add(metadata_id=self.stat(stat), **{kind: value})
        return key

    def add(self, line, names, starts, lengths, texts=(), **numbers):
        """`texts` has stats whose values are ids from `stat`."""
        stats = [
            _message(4, _number(1, self.stat(name)), _number(field, values))
            for field, some in ((4, numbers), (7, dict(texts)))
            for name, values in some.items()
        ]
        content, is_used = _message(4, _number(1, names), _number(2, starts), _number(3, lengths), *stats)
        self._lines.setdefault(line, []).append(content[is_used].tobytes())

    def write(self, file, name):
        self.proto.name = name
        parts = [self.proto.SerializeToString()]
        for number, (line, events) in enumerate(self._lines.items(), 1):
            head = b"\x08" + wire.varint(number) + wire.wrap(2, line.encode())
            parts += [b"\x1a" + wire.varint(len(head) + sum(map(len, events))), head, *events]
        file.writelines([b"\x0a" + wire.varint(sum(map(len, parts))), *parts])


def _one_step():
    """Op i takes i % 50 + 1 microseconds, and then nothing runs for one. Return starts, lengths and the whole."""
    lengths = (np.arange(OPS) % 50 + 1) * US
    ends = np.cumsum(lengths + US)
    return ends - lengths - US, lengths, int(ends[-1])


def tpu(file, steps, first=0):
    """Eight cores, in 0.94 MB a step."""
    plane, (starts, lengths, whole) = _Plane(), _one_step()
    facts = {"hlo_category": "loop fusion", "program_id": 7, "flops": 2**20}
    ops = [
        plane.named(
            f"%fusion.{op} = f32[1024,1024] fusion(%p)",
            f"fusion.{op}",
            symbol_id=op + 1,
            tf_op=f"jit(step)/layer_{op // 100}/mul:",
            **facts,
        )
        for op in range(OPS)
    ]
    module = plane.named("jit_step(7)")
    for step in range(first, first + steps):
        for line, names, start, length, further in (
            ("Steps", plane.named(str(step)), step * whole, whole, {}),
            ("XLA Modules", module, step * whole, whole, {"run_id": step}),
            ("XLA Ops", ops, step * whole + starts, lengths, {}),
        ):
            plane.add(line, names, start, length, device_offset_ps=start, device_duration_ps=length, **further)
    for core in range(8):
        plane.proto.id = core
        plane.write(file, f"/device:TPU:{core}")


def continuous(file, steps):
    """The same as Riegeli, without compression, in records of 25 steps."""
    writer = RiegeliWriter(file)
    for first in range(0, steps, 25):
        tpu(record := io.BytesIO(), 25, first)
        writer.add(record.getvalue())


def host(file, steps):
    """Python's calls, three deep on one thread, in 0.16 MB a step. One op runs on another."""
    plane, (starts, lengths, whole) = _Plane(), _one_step()
    marker, op = plane.named("train"), plane.named("dot.1")
    calls = np.array([plane.named(f"$model.py:{line} f{line}") for line in range(3 * OPS)])
    margins = np.tile([1, 2, 3], OPS) * US // 10
    texts = {"hlo_op": plane.stat("dot.1"), "hlo_module": plane.stat("jit_step")}
    for step in range(steps):
        began = step * whole
        plane.add("python", marker, began, whole, step_num=step)
        plane.add("python", calls, began + starts.repeat(3) + margins, lengths.repeat(3) - 2 * margins)
        plane.add("tf_XLAEigen/1", op, began + US, whole // 2, texts, program_id=7, run_id=step)
    plane.write(file, "/host:CPU")


def gpu(file, steps):
    """Kernels on one stream, and their launches, in 0.25 MB a step."""
    cpu, device, (starts, lengths, whole) = _Plane(), _Plane(), _one_step()
    marker, program, launch = map(cpu.named, ("train", "jit_step:XLA GPU module", "cuLaunchKernel"))
    kernels = [device.named(f"loop_fusion_{op}") for op in range(OPS)]
    texts = {
        "hlo_op": [device.stat(f"loop_fusion.{op}") for op in range(OPS)],
        "hlo_module": device.stat("jit_step"),
        "kernel_details": device.stat("regs:16 grid:64,1,1 block:128,1,1"),
    }
    for step in range(steps):
        began, ids = step * (whole + 20 * US), step * OPS + np.arange(OPS) + 1
        cpu.add("python", marker, began, whole + 19 * US, step_num=step)
        cpu.add("python", program, began + US, (OPS + 2) * US)
        cpu.add("python", launch, began + (np.arange(OPS) + 2) * US, US // 2, correlation_id=ids)
        device.add("Stream #13", kernels, began + 10 * US + starts, lengths, texts, correlation_id=ids, program_id=7)
    device.write(file, "/device:GPU:0")
    cpu.write(file, "/host:CPU")


if __name__ == "__main__":
    with open(sys.argv[3], "wb") as out:
        {"tpu": tpu, "host": host, "gpu": gpu, "continuous": continuous}[sys.argv[1]](out, int(sys.argv[2]))
