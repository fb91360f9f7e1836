"""From any family's work to the tables that the views of time aggregate."""
