"""Files on any fsspec filesystem, for sources and lakes alike.

For speed, local files are synced twelve at a time, so that the disk writes them in parallel. More threads would only
compete for the GIL.
"""
