"""The service, on hosts made of namespaces: `python -m benchmarks.service`, as root."""
