"""Moving the states of the three global generators into the core, and back."""

import functools
import random
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from hvd_data.native import core

_WORDS = 624
# Where torch's state has them, in words of 8 bytes. Checkpoints hold such states, so this does not
# change; a test pins it. The lower half of `_LEFT` counts the words left, plus one.
_LEFT, _NEXT, _FIRST_WORD = 1, 2, 3
_WHOLE_TWISTER = struct.Struct(f"{_WORDS + 1}Ii")
_LOWER_HALF = (1 << 32) - 1


@functools.cache
def _dtype() -> np.dtype[np.void]:
    dtype: np.dtype[np.void] = np.dtype(core.declarations().types["Generators"])
    return dtype


class GeneratorStates:
    """One `Generators` of src/request.h for each slot. `used` says which libraries matter."""

    def __init__(self, count: int, used: Sequence[bool]) -> None:
        self.array = np.zeros(count, _dtype())
        self._words = self.array["twisters"]["words"][..., :_WORDS]  # (slot, library, word)
        self._positions = self.array["twisters"]["position"]
        self._uses_python, self._uses_numpy, _ = used

    def take(self) -> bool:
        """Copy the global generators to the first slot. False if one is no Mersenne Twister."""
        words, positions = self._words[0], self._positions[0]
        self._taken: list[tuple[Callable[[Any], Any], Any]] = []
        if self._uses_python:
            _, state, gauss = taken = random.getstate()
            _WHOLE_TWISTER.pack_into(
                self.array.view(np.uint8).data, 0, *state[:_WORDS], 0, state[_WORDS]
            )
            self.array["has_gauss"], self.array["gauss"] = gauss is not None, gauss or 0
            self._taken.append((random.setstate, taken))
        if self._uses_numpy:
            numpy_state: Any = np.random.get_state(legacy=False)
            if numpy_state["bit_generator"] != "MT19937":
                return False
            words[1], positions[1] = numpy_state["state"]["key"], numpy_state["state"]["pos"]
            self._taken.append((np.random.set_state, numpy_state))
        torch_state = torch.default_generator.get_state()
        twister = torch_state.numpy().view(np.uint64)
        words[2] = twister[_FIRST_WORD : _FIRST_WORD + _WORDS]
        positions[2] = _WORDS + 1 - (twister.item(_LEFT) & _LOWER_HALF)
        self._taken.append((torch.default_generator.set_state, torch_state))
        return True

    def undo(self) -> None:
        """Set the global generators back to what `take` found."""
        for restore, state in self._taken:
            restore(state)

    def give(self, slot: int = 0) -> None:
        """Set the global generators to where the core left them."""
        words, positions = self._words[slot], self._positions[slot].tolist()
        if self._uses_python:
            gauss = float(self.array["gauss"][slot]) if self.array["has_gauss"][slot] else None
            random.setstate((3, (*words[0].tolist(), positions[0]), gauss))
        if self._uses_numpy:
            numpy_state: Any = np.random.get_state(legacy=False)
            np.random.set_state({**numpy_state, "state": {"key": words[1], "pos": positions[1]}})
        state = torch.default_generator.get_state()
        twister = state.numpy().view(np.uint64)
        left = twister.item(_LEFT) & ~_LOWER_HALF | _WORDS + 1 - positions[2]
        if twister.item(_LEFT) != left or twister.item(_FIRST_WORD) != words.item(2, 0):
            twister[_FIRST_WORD : _FIRST_WORD + _WORDS] = words[2]
            twister[_LEFT], twister[_NEXT] = left, positions[2]
            torch.default_generator.set_state(state)
