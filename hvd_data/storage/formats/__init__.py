"""Where the members of an archive or shard lie. Nothing is ever extracted."""
