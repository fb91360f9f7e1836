"""Tell a change from noise, for `compare` and `history`. The method and its reasons are in docs/compare.md.

SQL matches ops and lists steps for each run or capture. This package judges those figures without a lake, so that the
simulation runs the same code as `compare` and `history`.
"""
