"""Datasets made of others with `Subset` and `ConcatDataset`. `walk.py` sees through them."""
