"""Trees with linear leaves."""
