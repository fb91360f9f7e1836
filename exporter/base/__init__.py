"""Utilities that every package may import: errors, limits, text, threads and units."""
