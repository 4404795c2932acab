"""`ImageList`: a dataset of columns that are in memory."""
