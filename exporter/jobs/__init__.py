"""Move messages from sources to a lake, or to the caller."""
