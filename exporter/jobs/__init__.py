"""Move messages from sources to a lake, or to the caller.

Choices made for speed:

- `views.sql` is made while the workers decode: It takes 50 ms of Python, which the decoder does not need.
- Batches of 24 MiB on threads: The C code releases the GIL, so reading, decoding and writing overlap without copies
  between processes.
"""
