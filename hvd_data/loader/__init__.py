"""The loader and its passes: where the order, the world and the datasets meet."""
