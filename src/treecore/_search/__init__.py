"""The stages of the split search, which `_split.pyx` includes."""
