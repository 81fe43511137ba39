"""Gradient boosting: bins, objectives, the growth of trees, and the loop over rounds."""
