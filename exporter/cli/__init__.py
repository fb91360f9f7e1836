"""The command line. A command parses options, calls the library and prints; nothing else prints.

Choices made for speed:

- The command tunes malloc: Returning each batch's memory to the system made page faults a fifth of the time. The
  library leaves malloc alone.
"""
