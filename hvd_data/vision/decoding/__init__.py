"""From bytes to pixels with Pillow, and the pixel cache."""
