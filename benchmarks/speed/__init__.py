"""hvd_data against a stock DataLoader and its peers. docs/speed.md gives the method."""
