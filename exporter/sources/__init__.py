"""Find files, tell what they hold, and cut them into messages."""
