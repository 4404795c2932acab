"""Telling the code of the libraries that we know from the user's own."""

import sys
from typing import Any

TRUSTED_LIBRARIES = ("torch", "torchvision", "timm", "hvd_data")


def is_unpatched(function: Any) -> bool:
    """Whether its code is the libraries' own. Its `__module__` could have been copied."""
    module = getattr(function, "__globals__", {}).get("__name__", "")
    return module.partition(".")[0] in TRUSTED_LIBRARIES


def class_in(library: str, name: str) -> Any:
    """`()` unless that library is imported. Many projects have a `datasets` module of their own."""
    found = getattr(sys.modules.get(library), name, ())
    return found if getattr(found, "__module__", "").startswith(f"{library}.") else ()
