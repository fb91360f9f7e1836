"""Turn any family's `Work` into the timing tables that the views aggregate.

The rules run once, at export, in compiled loops. In SQL, every query would sort each step's events again, which takes
longer than the export.
"""
