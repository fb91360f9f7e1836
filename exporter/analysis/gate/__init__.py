"""Tell a change from noise, for `compare` and `history`. docs/compare.md gives an overview of the method.

SQL matches ops and lists steps for each run or capture. This package judges those figures without a lake, so that the
simulation runs the same code as `compare` and `history`.
"""
