"""Loops over millions of rows, written once in Python and compiled to C when the package is built.

setup.py passes each `@compiled` function to Cython. Such a function takes integers and the array types below, and may
use integer constants. It may call only other `@compiled` functions, `range`, `len`, `min`, `max` and `abs`. Its name
must be unique. Once compiled, it runs without the GIL, checks every index and uses 64-bit integers. Without a compiler
it runs as plain Python.
"""

import os
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import TypeAlias, TypeVar

Function = TypeVar("Function", bound=Callable[..., object])

Bytes: TypeAlias = bytes | memoryview  # unsigned 8-bit integers
Ints: TypeAlias = memoryview  # 32-bit integers
Longs: TypeAlias = memoryview  # 64-bit integers
# The same types, for arrays that the function writes to.
BytesOut: TypeAlias = memoryview
IntsOut: TypeAlias = memoryview
LongsOut: TypeAlias = memoryview

_MODULE = f"{__package__}._loops"
_IN_C = import_module(_MODULE) if find_spec(_MODULE) and os.environ.get("STEPLAKE_LOOPS") != "python" else None


def compiled(function: Function) -> Function:
    return getattr(_IN_C, f"call_{function.__name__}", function)
