"""PAWS's loaders, with their transforms and labelled subsets."""
