"""One attempt at a request, for each kind of store. `RemoteStore` adds time limits and retries."""
