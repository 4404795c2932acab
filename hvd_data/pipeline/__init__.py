"""From a plan to batches: fetching, executing, collating and finishing."""
