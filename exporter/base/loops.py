"""Loops over millions of rows: written once in Python, and compiled to C when the package is built.

setup.py hands each `@compiled` function to Cython. Such a function takes integers and the arrays below, may use integer
constants, and calls only others like it, `range`, `len`, `min`, `max` and `abs`. No two may share a name.
Compiled, it runs without the GIL, checks every index, and has integers of 64 bits. Without a compiler it runs as it is.
"""

import os
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import TypeAlias, TypeVar

Function = TypeVar("Function", bound=Callable[..., object])

Bytes: TypeAlias = bytes | memoryview  # of 8 bits, without a sign
Ints: TypeAlias = memoryview  # of 32 bits
Longs: TypeAlias = memoryview  # of 64 bits
# The same, where the function writes to them.
BytesOut: TypeAlias = memoryview
IntsOut: TypeAlias = memoryview
LongsOut: TypeAlias = memoryview

_MODULE = f"{__package__}._loops"
_IN_C = import_module(_MODULE) if find_spec(_MODULE) and os.environ.get("STEPLAKE_LOOPS") != "python" else None


def compiled(function: Function) -> Function:
    return getattr(_IN_C, f"call_{function.__name__}", function)
