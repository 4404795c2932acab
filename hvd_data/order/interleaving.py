"""An endless sequence of parts in fixed shares, which can be entered at any place.

It repeats one table of turns. In the table a part's k-th turn lies within the k-th of equally long
stretches, so no part is ever a whole turn ahead or behind, and any run of places is off by less
than two. Within that freedom the turns are shuffled: dealt to the ranks in a regular pattern, a
part would always go to the same ones.
"""

import heapq
from collections.abc import Sequence

import numpy as np

from hvd_data.order.keys import Indices, absorb, derive

_PERIOD = 8191
_SWEEPS = 64


class Interleaving:
    def __init__(self, weights: Sequence[int], key: int) -> None:
        total = sum(weights)
        # An odd multiple has few factors in common with a world size.
        self._period = period = total * (_PERIOD // total | 1) if total <= _PERIOD else _PERIOD
        self._turns = np.array([weight * period // total for weight in weights], np.int64)  # (k,)
        # Shares that do not fit the period leave a few spare places at its end.
        self._leftovers = [weight * period % total for weight in weights]
        self._table = _shuffled(*_earliest_deadline_first(self._turns.tolist()), key)  # (turns,)
        self._ordinals = _ordinals(self._table)

    def at(self, places: Indices) -> tuple[Indices, Indices]:
        """Each place's part, and how many turns that part has had before. (n,) -> (n,), (n,)"""
        rounds, slots = np.divmod(places, self._period)
        parts, ordinals = np.empty_like(places), np.empty_like(places)
        for number in np.unique(rounds).tolist():
            before, after = self._spare_turns(number), self._spare_turns(number + 1)
            spares = np.repeat(np.arange(len(before)), after - before)
            table = np.concatenate([self._table, spares])
            within = np.concatenate([self._ordinals, self._turns[spares] + _ordinals(spares)])
            here = np.flatnonzero(rounds == number)
            parts[here] = table[slots[here]]
            ordinals[here] = (number * self._turns + before)[parts[here]] + within[slots[here]]
        return parts, ordinals

    def _spare_turns(self, rounds: int) -> Indices:
        """How many spare places each part has had. Each takes its share of what is left. (k,)"""
        left, total = (self._period - len(self._table)) * rounds, sum(self._leftovers)
        counts = []
        for leftover in self._leftovers:
            counts.append(left * leftover // total if leftover else 0)
            left, total = left - counts[-1], total - leftover
        return np.array(counts, dtype=np.int64)


def _earliest_deadline_first(turns: list[int]) -> tuple[Indices, Indices, Indices]:
    """Each slot's part, and the first and last slot that its turn may have. (n,), (n,), (n,)"""
    total = sum(turns)
    opening: list[list[tuple[int, int, int]]] = [[] for _ in range(total)]
    for part, count in enumerate(turns):
        for turn in range(count):
            first, last = turn * total // count, ((turn + 1) * total - 1) // count
            opening[first].append((last, first, part))
    due: list[tuple[int, int, int]] = []
    rows = []
    for opened in opening:
        for entry in opened:
            heapq.heappush(due, entry)
        rows.append(heapq.heappop(due))
    lasts, firsts, parts = np.array(rows, dtype=np.int64).reshape(-1, 3).T
    return parts, firsts, lasts


def _shuffled(parts: Indices, firsts: Indices, lasts: Indices, key: int) -> Indices:
    """Swap neighbours, near and far, at random, where both turns may have the other's slot."""
    turns = np.arange(len(parts), dtype=np.int64)  # the one in each slot
    slots = turns.copy()
    for sweep in range(_SWEEPS):
        distance = 1 if sweep % 4 < 2 else 2 + sweep // 4
        left = slots[: max(0, len(slots) - distance)]
        left = left[left // distance % 2 == sweep % 2]
        right = left + distance
        allowed = (lasts[turns[left]] >= right) & (firsts[turns[right]] <= left)
        chosen = allowed & (absorb(derive(key, sweep), left) % np.uint64(2) == 0)
        left, right = left[chosen], right[chosen]
        turns[left], turns[right] = turns[right], turns[left]
    return parts[turns]


def _ordinals(parts: Indices) -> Indices:
    """How often each entry's part has come before it. (n,) -> (n,)"""
    order = np.argsort(parts, kind="stable")
    ordinals = np.empty_like(parts)
    ordinals[order] = np.arange(len(parts)) - np.searchsorted(parts[order], parts[order])
    return ordinals
