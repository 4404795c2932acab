"""A loader over an `IterableDataset`, whose steps are known only as they are read."""
