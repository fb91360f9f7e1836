from typing import Any

def nest(lines: Any, starts: Any, lengths: Any, parents: Any, depths: Any, own: Any, /) -> None:
    """Fill the last three buffers. `parents` and `depths` hold 32-bit integers, and the others 64-bit ones."""

def nearest(parents: Any, starts: Any, ends: Any, wanted: Any, validity: Any, holders: Any, /) -> None:
    """Fill the two buffers of an int32 array. `wanted` is a bitmap too, `parents` are int32 and the times int64."""

def rank(groups: Any, times: Any, edge_groups: Any, edge_times: Any, counts: Any, /) -> None:
    """Given int64 buffers, the edges in order, fill the int32 buffer with how many are at or before each moment."""
