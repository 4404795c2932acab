"""One reading of a rank's stream to its end, into which the loader can look ahead."""

import collections
import copy
from collections.abc import Iterator

import numpy as np

from hvd_data.order.keys import derive
from hvd_data.pipeline.batch import Batch
from hvd_data.pipeline.options import Options
from hvd_data.pipeline.streams.chain import Place, StreamChain
from hvd_data.pipeline.streams.lanes import Terms, Turn


class Lap:
    def __init__(self, chain: StreamChain, terms: Terms, start: Place, options: Options) -> None:
        self.number = start.lap
        self.end: Place | None = None  # once it has run out
        self._turns = chain.read(terms, start, options)
        self._rank = terms.rank
        # An unbatched sample may be a buffer that the stream fills again as we look ahead.
        self._copies = terms.size > 1 and not (options.is_batched or options.num_workers)
        self._unfinished: collections.deque[Turn] = collections.deque()
        self._places: collections.deque[Place] = collections.deque()  # after each batch not taken
        self._finished = chain.finish(self._handed_on(), options)
        # Without workers it is the script's own object that moves on.
        stream = chain.stream
        is_shared = stream.has_state and not stream.seeds_itself and not options.num_workers
        self._dataset = stream.dataset if is_shared else None
        self._fresh = copy.deepcopy(stream.dataset.state_dict()) if is_shared else None
        self._taken = start.lanes[0].state

    def look(self, steps: int) -> list[Place]:
        """The places after the next few batches: fewer, if it runs out."""
        while len(self._places) < steps and self._read():
            pass
        return list(self._places)[:steps]

    def take(self) -> tuple[Turn, Place] | None:
        if (turn := next(self._finished, None)) is None:
            return None
        assert isinstance(turn, Turn)
        place = self._places.popleft()
        self._taken = place.lanes[0].state
        return turn, place

    def skip(self) -> bool:
        """Before the first batch is taken."""
        if is_there := bool(self.look(1)):
            self._unfinished.popleft()
            self._places.popleft()
        return is_there

    def close(self, is_over: bool) -> None:
        """A dataset with a state is left where the script would expect it: at its beginning after
        a pass that is over, and otherwise after the last batch that was taken."""
        self._finished.close()
        self._turns.close()
        is_ahead = bool(self._places)
        if self._dataset is not None and (is_ahead or (is_over and self.end is None)):
            state = self._fresh if is_over or self._taken is None else self._taken
            self._dataset.load_state_dict(copy.deepcopy(state))

    def _read(self) -> bool:
        if self.end is not None:
            return False
        try:
            turn, place = next(self._turns)
        except StopIteration as stop:
            self.end = stop.value
            return False
        turn.keys, turn.is_empty = np.zeros(turn.count, dtype=np.uint64), not turn.count
        turn.collate_key = derive(turn.collate_key, place.turn, self._rank)  # for batch_transform
        turn.value = copy.deepcopy(turn.value) if self._copies else turn.value
        self._unfinished.append(turn)
        self._places.append(place)
        return True

    def _handed_on(self) -> Iterator[Batch]:
        while self._unfinished or self._read():
            yield self._unfinished.popleft()
