"""Budgets, limits, and what the environment says about them."""

import math
import os
import re
from pathlib import Path

LARGEST_MEMBER = 1 << 30  # as the core's largest file

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def parse_size(name: str, size: object) -> int:
    """Bytes in a size such as "8GB" (powers of 1000), "512MiB" (of 1024) or 1000000."""
    match = _SIZE.fullmatch(str(size))
    if match is None:
        raise ValueError(f"{name}={size!r} is not a size. Give one like '8GB', or None.")
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def cache_folder() -> Path:
    if given := os.environ.get("HVD_DATA_CACHE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(given)))
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "hvd_data")


def fetch_memory() -> int:
    """The bytes that a loader may hold between fetching and decoding."""
    return parse_size("HVD_DATA_FETCH_MEMORY", os.environ.get("HVD_DATA_FETCH_MEMORY") or "1GB")


def patience(usual: float = 120) -> float:
    """The seconds for which a store, or another process, is waited for."""
    text = os.environ.get("HVD_DATA_STORAGE_TIMEOUT") or usual
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ValueError(f"HVD_DATA_STORAGE_TIMEOUT={text!r}: give a number of seconds, such as 120")
