"""From places to bytes. Knows nothing of images or ranks."""
