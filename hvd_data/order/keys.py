"""The hash that every order and every random draw comes from."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Keys = NDArray[np.uint64]

_MASK = (1 << 64) - 1
_GOLDEN = 0x9E3779B97F4A7C15
_FIRST_FACTOR = 0xBF58476D1CE4E5B9
_SECOND_FACTOR = 0x94D049BB133111EB
# NumPy takes longer to convert a number than to apply it to a batch's keys.
_AS_ARRAYS = [np.array(n, np.uint64) for n in (_GOLDEN, _FIRST_FACTOR, _SECOND_FACTOR, 30, 27, 31)]


class Purpose(IntEnum):
    """Keeps the uses of one seed independent of each other. Saved states rely on the numbers."""

    ORDER = 1
    SAMPLE = 2
    COLLATE = 3
    WEIGHTS = 4
    CLASSES = 5
    MEMBERS = 6
    SUBSTITUTE = 7
    SAMPLER = 9
    RECIPE = 10
    TURNS = 11
    PART = 12
    GROUPS = 13
    PIPELINE = 14
    OWN_GENERATOR = 15
    LENGTHS = 16
    PRESHARDED = 17
    STREAM = 18
    SPLIT = 20


def derive(*parts: int, key: int = 0) -> int:
    """Hash integers, in order, to one 64-bit key (SplitMix64's finaliser, chained).

    It goes on from `key`: `derive(b, key=derive(a)) == derive(a, b)`.
    """
    for part in parts:
        key = ((key ^ (int(part) & _MASK)) + _GOLDEN) & _MASK
        key = ((key ^ (key >> 30)) * _FIRST_FACTOR) & _MASK
        key = ((key ^ (key >> 27)) * _SECOND_FACTOR) & _MASK
        key ^= key >> 31
    return key


def absorb(keys: Keys | int, parts: Indices | Keys) -> Keys:
    """One more link of `derive`, over arrays: `absorb(derive(a), [b]) == [derive(a, b)]`."""
    golden, first_factor, second_factor, shift_30, shift_27, shift_31 = _AS_ARRAYS
    mixed = parts.astype(np.uint64) ^ np.asarray(keys, dtype=np.uint64)
    mixed += golden
    mixed ^= mixed >> shift_30
    mixed *= first_factor
    mixed ^= mixed >> shift_27
    mixed *= second_factor
    mixed ^= mixed >> shift_31
    return mixed


def sample_keys(seed: int, epoch: int, positions: Indices, indices: Indices) -> Keys:
    """The key of each sample's random draws. (n,), (n,) -> (n,)"""
    return absorb(absorb(derive(Purpose.SAMPLE, seed, epoch), positions), indices)


def generator_seeds(keys: Keys) -> NDArray[np.uint32]:
    """Each key's seeds for Python's, NumPy's and torch's generators. (n,) -> (n, 3)

    They differ because NumPy and torch draw the same numbers from the same seed, and they have
    32 bits because both ignore or refuse the rest.
    """
    return absorb(keys[:, None], np.arange(3, dtype=np.int64)[None, :]).astype(np.uint32)


def seeds_of(key: int) -> list[int]:
    """One row of `generator_seeds`."""
    return [derive(number, key=int(key)) & 0xFFFFFFFF for number in range(3)]


def torch_seeds(keys: Keys) -> NDArray[np.uint32]:
    """What torch's generator is seeded with before each sample is read. (n,) -> (n,)"""
    return np.ascontiguousarray(generator_seeds(keys)[:, 2])
