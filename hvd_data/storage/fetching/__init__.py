"""The stage ahead of decoding: it looks at the coming batches, and has their bytes ready."""
