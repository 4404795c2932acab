"""The versions of libraries, which a serving host must have as the rank has them."""

import sys
from collections.abc import Iterable, Mapping
from importlib import import_module

from hvd_data.service.access import ServiceError


def versions_of(modules: Iterable[str]) -> dict[str, str]:
    """Of the libraries that these imported modules belong to."""
    libraries = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names
    found = {name: _version(sys.modules.get(name)) for name in sorted(libraries)}
    return {name: version for name, version in found.items() if version}


def check_versions(wanted: Mapping[str, str]) -> None:
    for name, version in wanted.items():
        if (own := _version(import_module(name))) != version:
            raise ServiceError(
                f"has {name} {own}, and the job has {version}, so their batches could differ. "
                "Install the same version on both."
            )


def _version(module: object) -> str:
    """Without the build, as in 2.4.0+cpu: serving hosts need no CUDA."""
    return str(getattr(module, "__version__", "")).partition("+")[0]
