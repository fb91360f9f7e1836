"""Move messages from sources to a lake, or to the caller.

For speed, messages go to threads in batches of 24 MiB. The C code releases the GIL, so reading, decoding and writing
overlap without copies between processes. `views.sql` takes 50 ms of Python, so it is made while the workers decode.
"""
