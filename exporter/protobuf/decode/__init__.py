"""Decode protobuf to Arrow columns, with the C decoder, or with its Python fallback if that was not compiled.

Choices made for speed:
- The decoder is in C. Walking protobuf objects in Python is tens of times slower, and ptars holds the GIL.
- The decoder builds dictionaries, so each distinct string is checked, hashed and parsed for its op type once per batch.
"""

import os
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

from exporter.protobuf.wire import Payload

if TYPE_CHECKING:
    from exporter.protobuf.decode.plan import Plan
    from exporter.protobuf.decode.result import Decoded

DecoderName = Literal["c", "python"]


def decoder_name() -> DecoderName:
    """Return which decoder is used. STEPLAKE_DECODER=python forces the Python fallback."""
    compiled = find_spec(f"{__name__}._decoder") is not None
    return "c" if compiled and os.environ.get("STEPLAKE_DECODER") != "python" else "python"


def decode(plan: "Plan", messages: Sequence[Payload]) -> "Decoded":
    """Decode messages of one type. A corrupt one is left out and named in the result."""
    # Imported late: an export with nothing new needs the decoder's name but not Arrow.
    module = import_module(f"{__name__}.{'native' if decoder_name() == 'c' else 'fallback'}")
    decoded: Decoded = module.decode(plan, messages)
    return decoded
