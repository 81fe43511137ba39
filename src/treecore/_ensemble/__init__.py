"""Training of forests and boosted stumps, and their results."""
