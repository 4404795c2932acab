"""Datasets that a project defines in modules of its own."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from typing import Any

from hvd_data.order.keys import Purpose, derive
from hvd_data.seeding import generators_kept, seed_generators


def find_user_dataset(package: str, module: str, name: str) -> Any:
    """`name` in `package.module`, or None if there is no such module. Its errors pass through."""
    full_name = f"{package}.{module}"
    if not module.isidentifier():
        return None
    importlib.invalidate_caches()
    if sys.modules.get(full_name) is None and not _source_in(_folders_of(package), module):
        _refuse_if_hidden(package, module)
        return None
    found = importlib.import_module(full_name)
    if not callable(getattr(found, name, None)):
        where = getattr(found, "__file__", None) or full_name
        raise ImportError(f"{where} defines no {name}; give the dataset's class that name")
    return getattr(found, name)


@contextmanager
def seeded_alike(seed: int) -> Iterator[None]:
    """For building a dataset that may shuffle itself: every rank must get the same one."""
    with generators_kept():
        seed_generators(derive(Purpose.RECIPE, seed))
        yield


def _folders_of(package: str) -> list[str]:
    """Without importing it: it may be a stranger's, and slow."""
    if package in sys.modules:
        return list(getattr(sys.modules[package], "__path__", ()))
    spec = importlib.util.find_spec(package)
    return list(spec.submodule_search_locations or ()) if spec else []


def _source_in(folders: list[str], module: str) -> str | None:
    """A mere folder of that name, which often holds the images, has no origin."""
    spec = PathFinder.find_spec(module, folders)
    return spec.origin if spec else None


def _refuse_if_hidden(package: str, module: str) -> None:
    """A built-in must not quietly stand in for a module that the user did write."""
    parents = (*sys.path, os.getcwd())
    source = _source_in([os.path.abspath(os.path.join(p, package)) for p in parents], module)
    if source is None:
        return
    loaded = sys.modules.get(package)
    spec = getattr(loaded, "__spec__", None) if loaded else importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ImportError(
            f"{source} cannot be imported; add the folder that holds {package}/ to PYTHONPATH"
        )
    hint = " (Hugging Face's library has that name)" if package == "datasets" else ""
    raise ImportError(
        f"{source} cannot be imported, because {spec.origin} shadows its folder{hint}. Put an "
        f"empty __init__.py in your {package}/, and its parent first on the import path"
    )
