"""The fitted tree and its traversal."""
