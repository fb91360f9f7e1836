"""An op's name and type, from the many grammars of node_name and timeline_label."""

import re
from functools import lru_cache

COPY = "Memcpy"  # the label that a timeline's copies are given

# [cpu 1.0MB 1.0MB] name = Op(inputs)
_EXECUTOR_LABEL = re.compile(r" = ([\w>]+)\(")
_RECEIVE_LABEL = re.compile(r"\[[^\]]*\] (?:\[[^\]]*\] )?\S+ from \S+ to \S+")
# name:Op, then perhaps #id=5#::kernel or :MEMCPYDtoD; also edge::MemcpyDtoH
_TRACER_NAME = re.compile(r"([^:#\s]+)(?::|::(?=Memcpy|MEMCPY))([A-Za-z_][\w>]*)(?:$|[#: ])")
# kernel@@name:Op#...#, or in 2017 name:Op regs:19 ...
_TRACER_LABEL = re.compile(r"(?:.*@@|(?=\S+ (?:regs|num_bytes):))([^:#\s]+):([A-Za-z_][\w>]*)", re.DOTALL)


@lru_cache(maxsize=2**16)
def executor_type(label: str) -> str | None:
    if match := _EXECUTOR_LABEL.search(label):
        return match[1]
    return "RecvTensor" if _RECEIVE_LABEL.match(label) else None


def tracer_name(node_name: str) -> str:
    return match[1] if (match := _TRACER_NAME.match(node_name)) else node_name


def tracer_type(node_name: str) -> str | None:
    return match[2] if (match := _TRACER_NAME.match(node_name)) else None


def labelled_name(label: str) -> str | None:
    return match[1] if (match := _TRACER_LABEL.match(label)) else None


def labelled_type(label: str) -> str | None:
    return match[2] if (match := _TRACER_LABEL.match(label)) else None
