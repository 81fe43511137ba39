"""Cost-complexity and reduced-error pruning."""
