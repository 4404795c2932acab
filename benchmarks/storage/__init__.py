"""The storage benchmarks. docs/storage.md has the method."""
