"""An order for storage that is read in long runs. docs/storage.md describes it."""

import hashlib
from dataclasses import dataclass

import numpy as np

from hvd_data.order.keys import Indices, Keys, Purpose, absorb, derive

BLOCK_BYTES = 4 << 20
_MOST_IN_A_BLOCK = 128  # or a small dataset of small samples would have too few lanes to mix
_WINDOW = 2
# Each is a multiple of as many usual world sizes as its size allows.
_LANE_COUNTS = (1, 2, 4, 8, 16, 24, 48, 96, 192, 384, 768)
_FEWEST_LANES_FOR_MEMORY = 24
_ROUNDS = 8
_LANES, _PIECES, _SAMPLES = range(3)  # the three shuffles


@dataclass(frozen=True, eq=False)
class Layout:
    """Block `b` is the samples from `bounds[b]` up to `bounds[b + 1]`. None is empty."""

    bounds: Indices  # (blocks + 1,)
    lanes: int
    block_bytes: int  # where the storage dictates them, and otherwise 0

    @classmethod
    def even(cls, length: int, sample_bytes: int) -> "Layout":
        """Blocks of one length, a power of two so that a few changed files seldom move it."""
        fitting = min(max(BLOCK_BYTES // max(sample_bytes, 1), 1), _MOST_IN_A_BLOCK)
        step = 1 << (fitting.bit_length() - 1)
        return cls.given(np.append(np.arange(0, length, step), length), 0)

    @classmethod
    def given(cls, bounds: Indices, block_bytes: int) -> "Layout":
        """Blocks that the storage dictates. Large ones get fewer lanes, which hold less memory."""
        bounds = np.unique(bounds).astype(np.int64)
        affordable = _LANE_COUNTS[-1] * BLOCK_BYTES // max(block_bytes, 1)
        most = min(max(len(bounds) - 1, 1), max(affordable, _FEWEST_LANES_FOR_MEMORY))
        return cls(bounds, max(count for count in _LANE_COUNTS if count <= most), block_bytes)

    @property
    def length(self) -> int:
        return int(self.bounds[-1])

    @property
    def span(self) -> int:
        """The positions within which every block is begun and finished."""
        return min(self.length, self.lanes * _WINDOW * int(np.diff(self.bounds).max(initial=0)))

    def __str__(self) -> str:
        digest = hashlib.sha256(self.bounds.astype("<i8").tobytes()).hexdigest()[:8]
        return f"{len(self.bounds) - 1} blocks in {self.lanes} lanes, layout {digest}"


@dataclass(frozen=True, eq=False)
class _Line:
    """Runs of consecutive samples, laid end to end."""

    firsts: Indices  # (pieces,) in the dataset
    edges: Indices  # (pieces + 1,) on the line

    @classmethod
    def of(cls, firsts: Indices, lengths: Indices) -> "_Line":
        return cls(firsts, np.append(0, np.cumsum(lengths)))

    def samples(self, places: Indices) -> Indices:
        pieces = np.searchsorted(self.edges, places, side="right") - 1
        found: Indices = self.firsts[pieces] + places - self.edges[pieces]
        return found


class BlockOrder:
    """Position `p` reads from lane `p mod lanes`, whose samples are the same in every epoch.

    `arrangement` has the samples' indices in the order of the layout, if that is not their own.
    """

    def __init__(self, layout: Layout, seed: int, arrangement: Indices | None = None) -> None:
        self.layout, self._arrangement = layout, arrangement
        self.name = f"blocks(seed={seed}, {layout})"
        self._key = derive(Purpose.ORDER, seed, layout.lanes)
        lengths = np.diff(layout.bounds)
        shuffled = np.argsort(_hashes(derive(self._key, _LANES), len(lengths)), kind="stable")
        blocks = _Line.of(layout.bounds[shuffled], lengths[shuffled])

        whole, longer = divmod(layout.length, layout.lanes)
        lanes = np.arange(layout.lanes, dtype=np.int64)
        self._lane_starts = lanes * whole + np.minimum(lanes, longer)
        # A block across the border of two lanes becomes two pieces.
        edges = np.union1d(blocks.edges, self._lane_starts)
        self._pieces = _Line(blocks.samples(edges[:-1]), edges)
        self._lane_of_piece = np.searchsorted(self._lane_starts, edges[:-1], side="right") - 1
        self._epochs: dict[int, tuple[_Line, Indices]] = {}

    def at(self, positions: Indices, length: int, epoch: int) -> Indices:
        if length != self.layout.length:
            raise ValueError(
                f"The dataset now has {length} samples, but its blocks hold "
                f"{self.layout.length}. Build a new Loader after changing the dataset."
            )
        line, windows = self._arranged(epoch)
        depths, lanes = np.divmod(positions, self.layout.lanes)
        places = self._lane_starts[lanes] + depths
        numbers = np.searchsorted(windows, places, side="right") - 1
        starts = windows[numbers]
        keys = absorb(derive(self._key, _SAMPLES, epoch), starts)
        found = line.samples(
            starts + _permute_each(places - starts, windows[numbers + 1] - starts, keys)
        )
        return found if self._arrangement is None else self._arrangement[found]

    def _arranged(self, epoch: int) -> tuple[_Line, Indices]:
        """The epoch's pieces, lane after lane, and the edges of its windows."""
        known = self._epochs
        if epoch not in known:
            lanes = self._lane_of_piece
            shuffled = np.lexsort((_hashes(derive(self._key, _PIECES, epoch), len(lanes)), lanes))
            line = _Line.of(self._pieces.firsts[shuffled], np.diff(self._pieces.edges)[shuffled])
            place_in_lane = np.arange(len(lanes)) - np.searchsorted(lanes, lanes)
            windows = line.edges[np.append(place_in_lane % _WINDOW == 0, True)]
            # Two are kept, since a pass looks into the next epoch before its own has ended.
            known = self._epochs = dict([*list(known.items())[-1:], (epoch, (line, windows))])
        return known[epoch]


def _hashes(key: int, count: int) -> Keys:
    return absorb(key, np.arange(count, dtype=np.int64))


def _permute_each(places: Indices, lengths: Indices, keys: Keys) -> Indices:
    """Like `permute`, with a length and a key for each place. (n,), (n,), (n,) -> (n,)"""
    sides = np.ceil(np.sqrt(lengths)).astype(np.uint64)
    values = places.astype(np.uint64)
    strays = np.arange(len(values))
    while strays.size:
        side, key = sides[strays], keys[strays]
        left, right = np.divmod(values[strays], side)
        for number in range(_ROUNDS):
            mixed = absorb(key, right * np.uint64(_ROUNDS) + np.uint64(number))
            left, right = right, (left + mixed % side) % side
        values[strays] = left * side + right
        strays = strays[values[strays].astype(np.int64) >= lengths[strays]]
    return values.astype(np.int64)
