"""Write timelines as TensorFlow and TimeLiner do."""

import json

from tests.support import data


def timeline(*steps, **options):
    """Each step is {device: [(name, start, length)]}. Only the first one's devices are named."""
    names = ["Allocators", *(f"{device} {what}" for device in steps[0] for what in ("Compute", "Tensors"))]
    events = [{"name": "process_name", "ph": "M", "pid": pid, "args": {"name": name}} for pid, name in enumerate(names)]
    for step in steps:
        for place, ops in enumerate(step.values()):
            common = {"ph": "X", "cat": "Op", "name": "Op", "pid": 1 + 2 * place, "tid": 0}
            events += (
                common | {"ts": data.EPOCH_MICROS + start, "dur": length, "args": {"name": name, "op": "Op"}}
                for name, start, length in ops
            )
    return json.dumps({"traceEvents": events}, **options)


def proto(step, size=1):
    """The same step as a StepStats, with some memory for each op."""
    nodes = {device: [data.node(*op, memory=data.memory((op[1], size))) for op in ops] for device, ops in step.items()}
    return data.stats(nodes).SerializeToString()


def small_step(number, first=data.CPU, second=data.GPU):
    ops = {data.CPU: ["_SOURCE", "read", "parse"], data.GPU: ["_SOURCE", "mm", "relu"]}
    return {
        device: [(name, 100 * number + 5 * i, 4) for i, name in enumerate(ops[device])] for device in (first, second)
    }
