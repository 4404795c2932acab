"""What became of each name that a release's pickles hold.

Each table maps an old module to its old names, and each name to the module that has it now, or to
None where it is read as a `Relic`.
"""

import functools
from importlib import import_module
from typing import Any

from hvd_data.migrations import old_datasets, old_loaders, old_transforms
from hvd_data.migrations.relics import Relic

_NAMES = {
    f"hvd_data.{module}": names
    for table in (old_datasets.NAMES, old_loaders.NAMES, old_transforms.NAMES)
    for module, names in table.items()
}


def is_old_module(name: str) -> bool:
    return any(f"{module}.".startswith(f"{name}.") for module in _NAMES)


@functools.cache
def find(module: str, name: str) -> Any:
    if name not in _NAMES.get(module, ()):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    if (home := _NAMES[module][name]) is None:
        return type(name, (Relic,), {"__module__": module})  # so that it pickles again
    return getattr(import_module(f"hvd_data.{home}"), name)
