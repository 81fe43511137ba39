"""Trees combined into one predictor."""
