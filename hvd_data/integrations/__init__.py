"""Other libraries' training loops. Nothing below this folder knows them."""
