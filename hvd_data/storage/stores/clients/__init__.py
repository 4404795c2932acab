"""One attempt at a request, for each kind of store. `remote.py` adds time limits and retries."""
