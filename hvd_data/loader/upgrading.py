"""Building anew a loader that version 0.1 pickled whole.

That waits for its first use, so a checkpoint opens even in a job where its loader could not run.
"""

from collections.abc import Callable
from typing import Any

from hvd_data.engines.contract import DATALOADER_OPTIONS
from hvd_data.loader import frameworks
from hvd_data.loader.sampler_views import SamplerView
from hvd_data.samplers.schedules import ForeignSchedule


class Service:
    """Holds the attributes of version 0.1's `Parts`."""


def is_outdated(loader: Any) -> bool:
    return isinstance(vars(loader).get("_service"), Service)


def upgrade(loader: Any, build: Callable[..., Any]) -> None:
    old = loader._service
    arguments = {name: value for name, value in vars(old._settings).items() if value is not None}
    options = {name: getattr(loader, name) for name in DATALOADER_OPTIONS}
    new = build(**arguments, **options, max_errors=old._reader.max_errors, fast=old._fast)
    new._parts.cursor.load(*old.cursor.snapshot(before_batch_in_hand=False))
    if isinstance(old.schedule, ForeignSchedule):  # its position holds at one world size only
        vars(new._parts.schedule).update(vars(old.schedule), _awaits_its_job=False)
    if isinstance(loader.sampler, SamplerView):  # the script may hold the old one
        vars(loader.sampler).update(vars(new.sampler))
    if type(loader).gather is not type(new).gather:
        del vars(new)["gather"]
    del vars(loader)["_service"]
    vars(loader).update(vars(new))
    frameworks.loaders.add(loader)
