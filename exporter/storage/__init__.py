"""Files on any fsspec filesystem, for sources and lakes alike.

Choices made for speed:

- Files are synced twelve at a time: The disk writes them side by side. More threads only fight over the GIL.
"""
