"""Where each sample lies: building an index, keeping it, and holding it to its files."""
