"""The executor that adds other hosts' workers to the rank's own."""
