"""Joining what the coming batches want into runs, each of which is one request.

Nothing here knows the order. Long runs come of one that keeps neighbours close in time.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from hvd_data.order.keys import Indices
from hvd_data.storage.held import Versioned
from hvd_data.storage.local_files import Version
from hvd_data.storage.parts import Part

Wants = Sequence[tuple[Part, Indices]]  # of one batch

_LONGEST_RUN = 6 << 20
_GAP = 32 << 10  # cheaper to read through than to ask again
_GAP_BETWEEN_NEIGHBOURS = 512 << 10  # members that nobody wants, and no other rank's samples
_BATCH, _PART, _INDEX, _FILE, _START, _STOP, _SIZE = range(7)


class Want(NamedTuple):
    batch: int
    part: Part
    sample: int
    file: int
    start: int
    stop: int
    size: int


@dataclass(slots=True)
class Run:
    wants: list[Want]  # of one file, by their place in it
    first: int  # the batches that need it first and last
    last: int
    length: int  # in the file
    size: int  # of its values

    def __lt__(self, other: "Run") -> bool:
        return self.first < other.first

    @property
    def is_local(self) -> bool:
        files = self.wants[0].part.files
        return files is not None and files.is_local

    def singles(self) -> list["Run"]:
        """One for each use of a sample, with its image and its fields."""
        uses = groupby(self.wants, lambda want: (want.sample, want.batch))
        return [_single(list(wants)) for _, wants in uses]

    def load(self) -> tuple[list[Any], int]:
        """A value for each want, and the bytes fetched."""
        if not any(want.part.is_cached for want in self.wants):
            return _load(self.wants)
        known = _versions(self.wants)
        lacking = [want for want in self.wants if not _is_cached(want, known.get(want))]
        loaded, fetched = _load(lacking) if lacking else ([], 0)
        for part in {want.part for want in known}:
            part.vouch([want.sample for want in known if want.part is part])
        # A file may have been written meanwhile.
        since = _versions([want for want in lacking if known.get(want)])
        values: dict[Want, Any] = {want: Versioned(None, known[want]) for want in known}
        for want, value in zip(lacking, loaded, strict=True):
            if want in known and isinstance(value, bytes | bytearray):
                value = Versioned(value, known[want] if since.get(want) == known[want] else None)
            values[want] = value
        return [values[want] for want in self.wants], fetched


def _single(wants: list[Want]) -> Run:
    batch, length = wants[0].batch, wants[-1].stop - wants[0].start
    return Run(wants, batch, batch, length, sum(want.size for want in wants))


def _versions(wants: list[Want]) -> dict[Want, Version | None]:
    """Of the images whose pixels may be cached. A part asks about each of its files once."""
    found: dict[Want, Version | None] = {}
    for part in {want.part for want in wants if want.part.is_cached}:
        own = [want for want in wants if want.part is part]
        found.update(zip(own, part.versions([want.sample for want in own]), strict=True))
    return found


def _is_cached(want: Want, version: Version | None) -> bool:
    return bool(version and want.part.is_cached and want.part.is_cached(version))


def _load(wants: list[Want]) -> tuple[list[Any], int]:
    head = wants[0]
    if head.part.files is None:
        value, fetched = head.part.load(head.sample)
        return [value], fetched
    groups = [list(group) for _, group in groupby(wants, lambda w: (w.start, w.stop, w.part))]
    spans = [(group[0].start, group[0].stop) for group in groups]
    pieces, fetched = head.part.read(head.file, [want.sample for want in wants], spans)
    values = []
    for group, piece in zip(groups, pieces, strict=True):
        values += group[0].part.unpack([want.sample for want in group], piece)
    return values, fetched


class Planner:
    """Holds wants until their run is due, since later batches may still join it."""

    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._parts: dict[Part, int] = {}
        self._new: dict[Part, list[tuple[int, Indices]]] = {}
        self._table = np.zeros((7, 0), np.int64)  # a column for each want
        self.excess = 0  # the memory that shared spans would need, if that is more than there is
        self.has_cut_runs = False

    def add(self, batch: int, wants: Wants) -> None:
        for part, indices in wants:
            self._new.setdefault(part, []).append((batch, indices))

    def due_before(self, batch: int) -> list[Run]:
        """The runs that an earlier batch needs."""
        table = np.concatenate([self._table, *map(self._located, self._new.items())], axis=1)
        self._new = {}
        if not table.shape[1]:
            return []
        parts = list(self._parts)
        table, heads = self._in_runs(table, parts)
        chosen = _firsts(table, heads) < batch
        begins = np.zeros(len(chosen), bool)
        begins[self._within_memory(table, heads, parts)] = True
        self._table, table = table[:, ~chosen], table[:, chosen]
        if not table.shape[1]:
            return []

        heads = np.flatnonzero(begins[chosen])
        edges = np.append(heads, table.shape[1])
        columns = table.tolist()
        columns[_PART] = [parts[number] for number in columns[_PART]]
        wants = list(map(Want, *columns))
        return list(
            map(
                Run,
                (wants[start:stop] for start, stop in pairwise(edges.tolist())),
                np.minimum.reduceat(table[_BATCH], heads).tolist(),
                np.maximum.reduceat(table[_BATCH], heads).tolist(),
                (np.maximum.reduceat(table[_STOP], heads) - table[_START, heads]).tolist(),
                np.add.reduceat(table[_SIZE], heads).tolist(),
            )
        )

    def _located(self, entry: tuple[Part, list[tuple[int, Indices]]]) -> Indices:
        part, batches = entry
        numbers, arrays = zip(*batches, strict=True)
        indices = np.concatenate(arrays)
        own = np.full(len(indices), self._parts.setdefault(part, len(self._parts)))
        when = np.repeat(numbers, list(map(len, arrays)))
        return np.stack([when, own, indices, *part.spans(indices)])

    def _in_runs(self, table: Indices, parts: list[Part]) -> tuple[Indices, Indices]:
        """The table in the order of its runs, and the column at which each begins."""
        sets = {part.files: number for number, part in enumerate(parts)}
        set_of = np.array([-1 if part.files is None else sets[part.files] for part in parts])
        keys = np.stack([self._turns(table, parts), set_of[table[_PART]], table[_FILE]])
        order = np.lexsort((table[_PART], table[_START], *keys))
        table, keys = table[:, order], keys[:, order]

        starts = table[_START]
        are_neighbours = np.abs(np.diff(table[_INDEX])) <= 1
        allowed = np.where(are_neighbours, _GAP_BETWEEN_NEIGHBOURS, _GAP)
        apart = np.diff(keys).any(axis=0) | (keys[1, 1:] < 0)
        begins = np.append(True, apart | (starts[1:] - table[_STOP, :-1] > allowed))
        stretch_starts = starts[begins][np.cumsum(begins) - 1]
        longest = max(min(_LONGEST_RUN, self._memory // 8), 1)
        begins[1:] |= np.diff((starts - stretch_starts) // longest) != 0
        return table, np.flatnonzero(begins)

    def _within_memory(self, table: Indices, heads: Indices, parts: list[Part]) -> Indices:
        """Runs that would hold too much are cut between samples that are needed far apart in time.

        In a given memory, many short runs save more requests than a few whole ones.
        """
        if table[_SIZE].sum() <= self._memory or any(part.shares_spans for part in parts):
            return heads
        delays = table[_BATCH] - _firsts(table, heads)

        def cut(turn: int) -> Indices:
            begins = np.append(True, np.diff(delays // turn) != 0)
            begins[heads] = True
            return np.flatnonzero(begins)

        def is_too_long(turn: int) -> bool:
            return _most_held(table, cut(turn)) > self._memory

        if not is_too_long(whole := int(delays.max()) + 1):
            return heads
        self.has_cut_runs = True
        return cut(max(bisect_left(range(1, whole), True, key=is_too_long), 1))

    def _turns(self, table: Indices, parts: list[Part]) -> Indices:
        """A shared span cannot be read in part. Short of memory, it is read once in each turn."""
        shared = np.array([part.shares_spans for part in parts])[table[_PART]]
        batches, total = table[_BATCH], int(table[_SIZE, shared].sum())
        if total <= self._memory:
            return np.zeros(len(batches), np.int64)
        by_span = np.lexsort(table[[_BATCH, _START, _FILE]][:, shared])
        own = table[:, shared][:, by_span]
        heads = np.flatnonzero(np.append(True, np.diff(own[[_FILE, _START]]).any(axis=0)))
        if (needed := _most_held(own, heads)) <= self._memory:
            return np.zeros(len(batches), np.int64)
        self.excess = max(self.excess, needed)
        batch_bytes = np.bincount(own[_BATCH] - batches.min(), own[_SIZE]).max()
        turns: Indices = shared * (1 + batches // max(int(self._memory // batch_bytes), 1))
        return turns


def _firsts(table: Indices, heads: Indices) -> Indices:
    """For each want, the batch that first needs its run."""
    counts = np.diff(heads, append=table.shape[1])
    return np.repeat(np.minimum.reduceat(table[_BATCH], heads), counts)


def _most_held(table: Indices, heads: Indices) -> int:
    """In bytes. Each value is held from its run's first use to its own."""
    batches, sizes = table[_BATCH], table[_SIZE]
    base, count = batches.min(), np.ptp(batches) + 1
    comings = np.bincount(_firsts(table, heads) - base, sizes, count).cumsum()
    goings = np.bincount(batches + 1 - base, sizes, count + 1).cumsum()[:-1]
    return int((comings - goings).max())
