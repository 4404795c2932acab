"""Noticing, cheaply enough to ask for each sample, that a transform's settings were changed."""

from typing import Any

import torch

from hvd_data.libraries import TRUSTED_LIBRARIES
from hvd_data.vision.compiler.steps import Wrapper

# The containers of every torch module that have no bearing on a call.
_IDLE = vars(torch.nn.Module()).keys() - {"_forward_hooks", "_forward_pre_hooks", "_modules"}


class TransformSettings:
    """Of the libraries' objects within a transform. The user's own steps always run as they are."""

    def __init__(self, transform: Any) -> None:
        self._containers: list[Any] = []
        self._copies: list[Any] = []
        self._seen: set[int] = set()
        self._dtype = torch.get_default_dtype()  # it decides how transforms draw
        self._note(transform)

    def is_current(self) -> bool:
        try:
            return self._containers == self._copies and self._dtype == torch.get_default_dtype()
        except (RuntimeError, ValueError):  # an array or a tensor has been replaced
            return False

    def _note(self, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, dict | list):
            self._containers.append(value)
            self._copies.append(value.copy())
        if isinstance(value, dict | list | tuple):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            for name, part in parts:
                if name not in _IDLE:
                    self._note(part)
        elif isinstance(value, Wrapper):
            self._note(value.transform)
        elif type(value).__module__.partition(".")[0] in TRUSTED_LIBRARIES and hasattr(
            value, "__dict__"
        ):
            self._note(vars(value))
