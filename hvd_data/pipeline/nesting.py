"""Going through a batch, however it is nested."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import torch


def map_leaves(batch: Any, change: Callable[[Any], Any]) -> Any:
    """A batch of the same structure, with `change` applied in order to all that is no container."""
    if isinstance(batch, torch.Tensor):
        return change(batch)
    if isinstance(batch, MutableMapping):
        changed = copy.copy(batch)
        changed.update({key: map_leaves(value, change) for key, value in batch.items()})
        return changed
    if isinstance(batch, Mapping):
        return {key: map_leaves(value, change) for key, value in batch.items()}
    if type(batch) in (list, tuple):
        return type(batch)(map_leaves(part, change) for part in batch)
    if isinstance(batch, tuple) and hasattr(batch, "_fields") and not hasattr(batch, "to"):
        return type(batch)(*(map_leaves(part, change) for part in batch))
    if dataclasses.is_dataclass(batch) and not isinstance(batch, type):
        twin = copy.copy(batch)
        for field in dataclasses.fields(batch):  # past `frozen`, and without running `__init__`
            object.__setattr__(twin, field.name, map_leaves(getattr(batch, field.name), change))
        return twin
    return change(batch)
