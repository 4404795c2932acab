"""Reading and listing by address: local files here, and stores through fsspec's clients."""
