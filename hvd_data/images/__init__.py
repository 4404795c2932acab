"""From bytes to pixels, the pixel cache, and the transforms that torchvision lacks."""
