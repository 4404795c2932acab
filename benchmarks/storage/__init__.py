"""The storage targets. docs/storage.md has the method."""
