"""From a table to a tree: quantization and the node loop."""
