"""Tell a change from noise, for `compare` and `history`. docs/compare.md gives an overview of the method.

SQL matches ops and lists steps for each run or capture. `weigh` reads those figures, and `verdict.decide` judges them
without a lake, so that the simulation runs the same code as `compare` and `history`.
"""
