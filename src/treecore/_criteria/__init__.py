"""What Python knows of each criterion."""
