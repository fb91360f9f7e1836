"""Write small traces as PyTorch's profiler would. Times are in microseconds."""

import json

from tests.support import data

H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "totalGlobalMem": 8 * 10**10, "computeMajor": 9, "computeMinor": 0}
H100["numSms"] = 132


def span(name, start, length, category="cpu_op", tid=1, pid=100, **args):
    args = {key.replace("_", " "): value for key, value in args.items()}
    return {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": start, "dur": length, "args": args}


def marker(number, start, length):
    return span(f"ProfilerStep#{number}", start, length, "user_annotation")


def frame(name, start, length, tid=1):
    return span(name, start, length, "python_function", tid)


def launched(kernel, at, start, length, tid=1, stream=7, call="cudaLaunchKernel", category="kernel", **args):
    """A launch and its kernel. The time of the launch serves as their correlation id."""
    return [
        span(call, at, 1, "cuda_runtime", tid, correlation=at),
        span(kernel, start, length, category, stream, 0, correlation=at, **args),
    ]


def memory(time, change, address, level, device_type=1):
    args = {"Bytes": change, "Addr": address, "Total Allocated": level, "Device Type": device_type, "Device Id": 0}
    return {"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "pid": 100, "tid": 1, "ts": time, "args": args}


def product(name, start, length, *shapes, dtype="c10::BFloat16", **args):
    return span(name, start, length, Input_Dims=shapes, Input_type=[dtype] * len(shapes), **args)


def text(*events, **header):
    flat = [event for some in events for event in (some if isinstance(some, list) else [some])]
    return json.dumps({"schemaVersion": 1, "deviceProperties": [H100], "traceEvents": flat} | header, indent=1)


def write(folder, *events, name="host.pt.trace.json", **header):
    return data.write(folder / name, text(*events, **header))
