"""Lets pickle find the modules and classes that earlier releases named."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def old_names(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a module that has lost a class which old pickles name."""
    return partial(_find, module)


def _find(module: str, name: str) -> Any:
    if name.startswith("__"):  # the import system's questions
        raise AttributeError(name)
    return _table().find(module, name)


def _table() -> Any:
    return import_module("hvd_data.migrations.names")


class OldModules(MetaPathFinder, Loader):
    """It comes last among the finders, so it is asked only for modules that do not exist."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        is_old = name.startswith("hvd_data.") and _table().is_old_module(name)
        return ModuleSpec(name, self, is_package=True) if is_old else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = old_names(module.__name__)
