"""Saving, comparing and restoring the three global generators, quickly enough for each batch."""

import ctypes
import pickle
import random
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random.mtrand import get_bit_generator, set_bit_generator

# NumPy's own functions copy these word by word, which takes longer than a batch of cheap samples.
_TWISTER_BYTES = 624 * 4 + 4  # the words of an MT19937, and a position in them


class Snapshot:
    """Of the moment when it is made. As a context manager, it restores them on exit."""

    def __init__(self) -> None:
        self._python, self._torch = random.getstate(), torch.default_generator.get_state()
        self._numpy = _numpy_state()

    def is_current(self) -> bool:
        """Whether nothing has drawn or seeded since."""
        if self._python != random.getstate() or self._numpy != _numpy_state():
            return False
        return torch.equal(self._torch, torch.default_generator.get_state())

    def restore(self) -> None:
        random.setstate(self._python)
        torch.default_generator.set_state(self._torch)
        source, memory, pickled = self._numpy
        if get_bit_generator() is not source:
            set_bit_generator(source)
        if pickled:
            np.random.set_state(pickle.loads(pickled))
        else:
            _take_spare(source)
            ctypes.memmove(source.ctypes.state_address, memory, _TWISTER_BYTES)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self.restore()


class _NumpyState(NamedTuple):
    source: Any  # the bit generator
    memory: bytes = b""  # its own, where that is the whole state
    pickled: bytes = b""  # or else what `get_state` gives, in a form that compares


def _numpy_state() -> _NumpyState:
    source = get_bit_generator()
    if type(source) is np.random.MT19937:
        memory, spare = _take_spare(source)
        if spare is None:
            return _NumpyState(source, memory)
        np.random.set_state({**np.random.get_state(legacy=False), "has_gauss": 1, "gauss": spare})
    return _NumpyState(source, pickled=pickle.dumps(np.random.get_state(legacy=False)))


def _take_spare(twister: Any) -> tuple[bytes, float | None]:
    """NumPy makes normal numbers in pairs. One that is left over comes without moving the words."""
    address = twister.ctypes.state_address
    memory = ctypes.string_at(address, _TWISTER_BYTES)
    number = np.random.standard_normal()
    if ctypes.string_at(address, _TWISTER_BYTES) == memory:
        return memory, number
    np.random.standard_normal()
    ctypes.memmove(address, memory, _TWISTER_BYTES)
    return memory, None
