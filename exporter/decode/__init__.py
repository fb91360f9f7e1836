"""Wire bytes to Arrow columns: the C kernel, or its twin where that was not compiled."""

import os
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from exporter.decode.result import Decoded


def decoder_name() -> str:
    """Return "c" or "python". STEPLAKE_DECODER=python forces the twin."""
    compiled = find_spec("exporter.decode._kernel") is not None
    return "c" if compiled and os.environ.get("STEPLAKE_DECODER") != "python" else "python"


def decode(root: str, messages: Sequence[bytes | memoryview]) -> "Decoded":
    """Decode messages of one type. A corrupt one is left out and named in the result."""
    # Imported late: an export with nothing new needs the decoder's name but not Arrow.
    from exporter.decode.plan import plan_for

    module = import_module("exporter.decode." + ("native" if decoder_name() == "c" else "twin"))
    decoded: Decoded = module.decode(plan_for(root), messages)
    return decoded
