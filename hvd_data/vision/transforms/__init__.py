"""The transforms that torchvision lacks."""
