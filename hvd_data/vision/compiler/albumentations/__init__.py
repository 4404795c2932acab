"""albumentations: whole pipelines as programs, and any other on deferred pixels."""
