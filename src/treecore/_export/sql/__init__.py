"""A model as a SQL expression."""
