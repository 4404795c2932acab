"""Giving all ranks equal steps of their streams, and checking that those are what they should be.

Every few steps the ranks tell each other what lies ahead. The first batch needs no word from the
others, so one rank may peek at it alone.
"""

import collections
import itertools
import pickle
from dataclasses import dataclass, replace
from typing import Any

from hvd_data.loader.cursor import Mark
from hvd_data.loader.streams import bookmarks
from hvd_data.loader.streams.laps import Lap
from hvd_data.loader.streams.schedule import StreamPlan, StreamSchedule
from hvd_data.pipeline.batch import Batches
from hvd_data.pipeline.options import Options
from hvd_data.pipeline.streams.chain import Place, StreamChain
from hvd_data.runtime.world import exchange

_STEPS_A_WORD = 4


@dataclass(frozen=True)
class _Word:
    """What a rank tells the others."""

    lap: int
    ahead: list[Place]  # after each of its next steps, and one more
    end: Place | None
    shards: int | None


class EvenedStream:
    """One pass. `bookmark` is for the position after the batch that was given last."""

    def __init__(
        self,
        schedule: StreamSchedule,
        chain: StreamChain,
        plan: StreamPlan,
        start: Mark,
        options: Options,
    ) -> None:
        self._schedule, self._chain, self._plan = schedule, chain, plan
        self._terms, self._options = replace(plan.terms, epoch=start.epoch), options
        self._start, self._name = start, type(chain.stream.dataset).__name__
        self._begins_again = self._terms.pads and not self._terms.drop_last
        layout = bookmarks.layout_of(self._terms, options.num_workers)
        self.bookmark = start.bookmark or {"layout": layout, "ranks": [None] * self._terms.size}
        self._lap: Lap | None = None
        self._is_over = False

    def batches(self) -> Batches:
        if self._start.ended:
            return
        try:
            yield from self._batches()
            self._is_over = True
        finally:
            if self._lap is not None:
                self._lap.close(self._is_over or self._lap.number > 0)

    def _batches(self) -> Batches:
        first, lap = self._start.position, self._resumed_lap()
        # For each step that the ranks have agreed on: their places after it, and if it is the last.
        agreed: collections.deque[tuple[list[Place | None], bool]] = collections.deque()
        for number in itertools.count(first):
            places: list[Place | None] = []
            if self._schedule.communicates and (number > first or not self._may_begin_alone(lap)):
                lap.look(_STEPS_A_WORD + 1)  # in every step, so that the reading is steady
                agreed = agreed or self._agreed_steps(lap)
                if not agreed:
                    return
                places, self._is_over = agreed.popleft()
                if self._begins_again and not lap.look(1):
                    lap = self._next_lap(lap)
            if (taken := lap.take()) is not None:
                turn, place = taken
                self._note(number + 1, places or self._alone(place))
                padding = turn.count if lap.number else turn.padding
                turn.step = self._plan.note(number, turn.count, padding, self._is_over)
                del taken
                yield turn
                del turn
            elif not self._schedule.communicates:
                return

    def _may_begin_alone(self, lap: Lap) -> bool:
        """A resumed stream may be at its end, and then only the others know what follows."""
        return self._start.position == 0 and bool(lap.look(1))

    def _resumed_lap(self) -> Lap:
        known, place = bookmarks.opened(self.bookmark, self._terms, self._options.num_workers)
        lap = self._lap = Lap(self._chain, self._terms, place, self._options)
        if self._start.position == 0 and self._terms.pads and not lap.look(1):
            self._refuse_no_batch()
        for _ in range(known, self._start.position):
            if not lap.skip() and self._begins_again and self._schedule.communicates:
                lap = self._next_lap(lap)
                lap.skip()
        return lap

    def _next_lap(self, lap: Lap) -> Lap:
        lap.close(is_over=True)
        place = bookmarks.beginning(self._options.num_workers, lap.number + 1)
        lap = self._lap = Lap(self._chain, self._terms, place, self._options)
        if not lap.look(1):
            self._refuse_no_batch()
        return lap

    def _agreed_steps(self, lap: Lap) -> collections.deque[tuple[list[Place | None], bool]]:
        own = _Word(lap.number, lap.look(_STEPS_A_WORD + 1), lap.end, self._chain.stream.shards)
        payloads = exchange(self._schedule.world, "stream", pickle.dumps(own))
        words: list[_Word] = list(map(pickle.loads, payloads))
        if self._chain.stream.is_divided:
            self._refuse_repeats(words)
        else:
            self._refuse_differences(words)
        fresh = [0 if word.lap else len(word.ahead) for word in words]
        left = min(fresh) if self._terms.drop_last else max(fresh)
        return collections.deque(
            ([word.ahead[at] if at < len(word.ahead) else None for word in words], at + 1 == left)
            for at in range(min(left, _STEPS_A_WORD))
        )

    def _alone(self, place: Place) -> list[Place | None]:
        """A state must be equal on all ranks, so it holds only what all of them know."""
        is_known = not self._schedule.communicates
        ranks = range(self._terms.size)
        return [place if is_known and rank == self._terms.rank else None for rank in ranks]

    def _note(self, step: int, places: list[Place | None]) -> None:
        ranks = [
            earlier if place is None else bookmarks.entry(step, place)
            for earlier, place in zip(self.bookmark["ranks"], places, strict=True)
        ]
        self.bookmark = {**self.bookmark, "ranks": ranks}

    def _refuse_repeats(self, words: list[_Word]) -> None:
        ranks_by_sign: dict[Any, int] = {}
        for rank, word in enumerate(words):
            place = word.end or word.ahead[-1]
            for sign in filter(None, [word.shards, *place.signs]):
                if (other := ranks_by_sign.setdefault(sign, rank)) != rank:
                    raise RuntimeError(
                        f"Ranks {other} and {rank} get the same samples from {self._name}, which "
                        "should give each a share of its own. Leave presharded out, and the "
                        "loader divides it, or divide it by hvd_data.init().rank and .size."
                    )

    def _refuse_differences(self, words: list[_Word]) -> None:
        seen = [[[lane.tally for lane in one.lanes] for one in word.ahead] for word in words]
        if (rank := next((rank for rank, one in enumerate(seen) if one != seen[0]), 0)) != 0:
            raise RuntimeError(
                f"Ranks 0 and {rank} get different samples from {self._name}. Each rank keeps "
                "every size-th sample of a stream, so some would be lost and others repeated. If "
                "it gives each rank a share of its own, pass presharded=True. Otherwise give each "
                "of its shuffles the same seed on all ranks, and all the same num_workers."
            )

    def _refuse_no_batch(self) -> None:
        raise ValueError(
            f"{self._name} gives rank {self._terms.rank} of {self._terms.size} no batch in epoch "
            f"{self._terms.epoch}. It needs a shard for each rank, a whole batch with drop_last, "
            "and an __iter__ that can begin again."
        )
