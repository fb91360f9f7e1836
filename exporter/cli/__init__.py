"""The command line. A command parses options, calls the library and prints; nothing else prints.

The export command tunes malloc, because returning each batch's memory to the system makes page faults take a fifth of
the time. The library leaves malloc alone.
"""
