"""An epoch's global order: which sample stands at each position."""

import hashlib
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from hvd_data.order.keys import Indices, Purpose, absorb, derive
from hvd_data.order.permutation import permute
from hvd_data.order.plan import ceil_div


class Order(Protocol):
    @property
    def name(self) -> str:
        """Differs between orders that differ. Saved states hold it."""

    def at(self, positions: Indices, length: int, epoch: int) -> Indices:
        """The samples at `positions`, each below `length`. (n,) -> (n,)"""


class Sequential:
    name = "sequential"

    def at(self, positions: Indices, length: int, epoch: int) -> Indices:
        return positions


@dataclass(frozen=True)
class Shuffled:
    seed: int

    @property
    def name(self) -> str:
        return f"shuffled(seed={self.seed})"

    def at(self, positions: Indices, length: int, epoch: int) -> Indices:
        return permute(positions, length, derive(Purpose.ORDER, self.seed, epoch))


@dataclass(frozen=True)
class Repeated:
    """Each sample of another order several times in a row, for as long as an epoch has room."""

    order: Order
    repeats: int

    @property
    def name(self) -> str:
        return f"repeated({self.order.name}, repeats={self.repeats})"

    def at(self, positions: Indices, length: int, epoch: int) -> Indices:
        drawn = positions // self.repeats
        if isinstance(self.order, Sequential):  # go on, or the dataset's end would never come
            drawn = (drawn + epoch * ceil_div(length, self.repeats) % length) % length
        return self.order.at(drawn, length, epoch)


class Weighted:
    """Independent draws, in proportion to the weights."""

    def __init__(self, weights: NDArray[np.float64], seed: int) -> None:
        scaled = weights / weights.max()
        self._bounds = np.cumsum(scaled)
        self._seed = seed
        digest = hashlib.sha256(scaled.astype("<f4").tobytes()).hexdigest()[:16]
        self.name = f"weighted(seed={seed}, weights={digest})"

    def at(self, positions: Indices, length: int, epoch: int) -> Indices:
        if length != len(self._bounds):
            raise ValueError(
                f"The dataset now has {length} samples, but there are {len(self._bounds)} "
                "weights. Build a new Loader with new weights, and call set_epoch() on it, or it "
                "starts again at epoch 0."
            )
        hashes = absorb(derive(Purpose.WEIGHTS, self._seed, epoch), positions)
        # In (0, 1], so that the search never lands on a weight of zero.
        fractions = ((hashes >> np.uint64(11)) + np.uint64(1)) * 2.0**-53
        return np.asarray(np.searchsorted(self._bounds, fractions * self._bounds[-1]), np.int64)
