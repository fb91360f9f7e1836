"""Publish each table's folder as a Delta table, for other engines. `publish.py` has the steps.

Delta was chosen over Iceberg and DuckLake because its paths are relative, so a lake can be moved, and because its
readers need no catalog to find the newest version. None of the three can be the commit point, since none commits
several tables at once on every fsspec filesystem.
"""
