"""What this host keeps on its disk for all its processes. Any of it may be deleted."""
