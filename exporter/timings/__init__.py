"""From any family's work to the tables that the views of time aggregate.

Choices made for speed:

- Rules run once, at export, in compiled loops: In SQL, every query sorted each step's events again, and took longer
  than the export.
"""
