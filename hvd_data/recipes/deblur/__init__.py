"""DeepDeblur's `Data`, with its datasets and its transform."""
