"""From what a user names (a folder, an archive, a glob of shards) to its samples."""
