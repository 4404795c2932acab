"""SMIT's `get_loader`, with its datasets and its transform."""
