"""A keyed permutation of range(length) that is looked up, never stored."""

import math

import numpy as np

from hvd_data.order.keys import Indices, Keys, absorb, derive

# A Feistel network is far from uniform on a few elements, and sorting a few hashes is cheap.
_SORTED_UP_TO = 1024
_ROUNDS = 8


def permute(positions: Indices, length: int, key: int) -> Indices:
    """The elements at `positions` (each below `length`) of the permutation. (n,) -> (n,)"""
    if length <= _SORTED_UP_TO:
        hashes = absorb(key, np.arange(length, dtype=np.int64))
        return np.argsort(hashes, kind="stable").astype(np.int64)[positions]
    values = _feistel(positions.astype(np.uint64), length, key)
    # The grid is slightly larger than `length`. Following a stray value until it is back inside
    # keeps the mapping one to one.
    while (strays := np.flatnonzero(values >= np.uint64(length))).size:
        values[strays] = _feistel(values[strays], length, key)
    return values.astype(np.int64)


def _feistel(values: Keys, length: int, key: int) -> Keys:
    """Permute the cells of the smallest square grid that holds `length` elements."""
    side = np.uint64(math.isqrt(length - 1) + 1)
    left, right = np.divmod(values, side)
    for number in range(_ROUNDS):
        left, right = right, (left + absorb(derive(key, number), right) % side) % side
    cells: Keys = left * side + right
    return cells
