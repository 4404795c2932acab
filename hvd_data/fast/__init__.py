"""The fast path: recognising a dataset and its transform, the compiled core, and its threads."""
