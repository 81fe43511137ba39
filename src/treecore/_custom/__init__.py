"""Trees with a user's leaf models."""
