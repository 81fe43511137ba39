"""The search over all trees of a small depth."""
