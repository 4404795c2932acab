"""The parts of a concatenation in fixed shares, each gone through without replacement."""

import functools
import hashlib
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from hvd_data.order.interleaving import Interleaving
from hvd_data.order.keys import Indices, Purpose, derive
from hvd_data.order.permutation import permute

_SIMPLEST, _FINEST = 10**4, 2**60  # denominators


@dataclass(frozen=True)
class Mixture:
    """Epochs are consecutive stretches of one endless sequence."""

    sizes: tuple[int, ...]
    weights: tuple[int, ...]
    length: int
    seed: int

    @property
    def name(self) -> str:
        parts = " ".join(f"{n}:{w}" for n, w in zip(self.sizes, self.weights, strict=True))
        digest = hashlib.sha256(parts.encode()).hexdigest()[:16]
        return f"mixture(seed={self.seed}, length={self.length}, sizes and weights={digest})"

    def at(self, positions: Indices, length: int, epoch: int) -> Indices:
        parts, ordinals = _interleaving(self.weights, self.seed).at(positions + epoch * length)
        sizes = np.array(self.sizes, dtype=np.int64)
        laps, places = np.divmod(ordinals, sizes[parts])
        indices = (np.cumsum(sizes) - sizes)[parts]
        order = np.lexsort((laps, parts))
        changes = np.flatnonzero(np.diff(parts[order]) | np.diff(laps[order])) + 1
        for alike in np.split(order, changes) if len(order) else ():
            part, lap = int(parts[alike[0]]), int(laps[alike[0]])
            key = derive(Purpose.PART, self.seed, part, lap)
            indices[alike] += permute(places[alike], self.sizes[part], key)
        return np.asarray(indices, dtype=np.int64)


def whole_weights(weights: list[float]) -> tuple[int, ...]:
    """Whole numbers in the same ratios, so that [0.7, 0.3] is the order of [7, 3]."""
    largest = Fraction(max(weights))
    ratios = [Fraction(weight) / largest for weight in weights]
    simple = [ratio.limit_denominator(_SIMPLEST) for ratio in ratios]
    scale = math.lcm(*(ratio.denominator for ratio in simple))
    if scale < _FINEST and all(
        abs(a - b) * 10**12 <= a for a, b in zip(ratios, simple, strict=True)
    ):
        return tuple(int(ratio * scale) for ratio in simple)
    return tuple(round(ratio * _FINEST) for ratio in ratios)


@functools.lru_cache(maxsize=8)
def _interleaving(weights: tuple[int, ...], seed: int) -> Interleaving:
    return Interleaving(weights, derive(Purpose.TURNS, seed))
