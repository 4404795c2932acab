"""Reading label files as people and spreadsheets write them. Nothing here needs torch."""
