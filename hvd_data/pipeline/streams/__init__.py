"""Reading an `IterableDataset`: the lanes of one rank, and what is known of its libraries."""
