"""Taking a transform apart into its steps."""

from collections.abc import Iterator
from typing import Any

import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from hvd_data.libraries import is_unpatched


class Wrapper:
    """Gives whatever `transform` gives."""

    transform: Any


def unwrapped(transform: Any) -> Any:
    while isinstance(transform, Wrapper) and is_plain(transform):
        transform = transform.transform
    return transform


def flattened(transform: Any) -> Iterator[Any]:
    transform = unwrapped(transform)
    if type(transform) in (v1.Compose, v2.Compose, torch.nn.Sequential) and is_plain(transform):
        for step in getattr(transform, "transforms", transform):
            yield from flattened(step)
    else:
        yield transform


def is_plain(step: Any) -> bool:
    """Whether it does what its class does: no hooks, and no method replaced."""
    own = getattr(step, "__dict__", {})
    replaced = any(callable(getattr(type(step), name, None)) for name in own)
    replaced |= not is_unpatched(getattr(step, "forward", step.__class__.__call__))
    return not (replaced or own.get("_forward_hooks") or own.get("_forward_pre_hooks"))


def is_v2(step: Any) -> bool:
    return isinstance(step, v2.Transform)


def is_all_v2(transform: Any) -> bool:
    """Only v2's transforms take several inputs, and give them all the same draws."""
    transform = unwrapped(transform)
    return is_v2(transform) and all(map(is_all_v2, getattr(transform, "transforms", ())))


def full_name(kind: type[Any]) -> str:
    """By which a class of an optional library is known without importing it."""
    return f"{kind.__module__}.{kind.__qualname__}"
