"""Publish each table's folder as a Delta table, for other engines. docs/format.md has the protocol."""
