"""Load and document the views, and connect DuckDB to a lake."""
