"""A lane is one worker's reading of a stream, or the only reading where there are no workers."""

import copy
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from torch.utils.data import get_worker_info

from hvd_data.order.keys import derive
from hvd_data.pipeline.batch import Batch
from hvd_data.pipeline.reading import Guard, Reader
from hvd_data.pipeline.streams.kinds import Stream
from hvd_data.pipeline.streams.tally import Tally
from hvd_data.seeding import (
    are_equal,
    as_plain_values,
    from_plain_values,
    generator_states,
    generators_kept,
    seed_generators,
    set_generator_states,
)
from hvd_data.seeding.own_generators import OwnGenerators

_END = object()


@dataclass(frozen=True)
class Terms:
    """What is the same for all lanes of a rank in one pass."""

    seed: int
    epoch: int
    rank: int
    size: int
    batch_size: int
    drop_last: bool
    pads: bool  # whether a rank that gets none of the last samples repeats one


@dataclass(frozen=True)
class Progress:
    """How far a lane has come."""

    turns: int = 0
    is_done: bool = False
    tally: Tally = field(default_factory=Tally)
    state: Any = None  # the dataset's own, if it has one that is exact
    draws: Any = None  # with that state, the global generators', if the stream has drawn from them


@dataclass(eq=False)
class Turn(Batch):
    """Asks a lane for its next batch. `collate_key` is the same in all turns of a lap."""

    lane: int = 0
    opening: tuple[Terms, Progress] | None = None  # in a lane's first turn
    is_idle: bool = False  # it only keeps the lanes in their order
    # From the lane.
    progress: Progress | None = None
    count: int = 0
    padding: int = 0


@dataclass(eq=False)
class LaneReader(Reader):
    """Unlike other readers it keeps a place, so each lane's turns must come to one process."""

    stream: Stream | None = None
    _lane: "_Lane | None" = None

    def anew(self, **changes: Any) -> Reader:
        return super().anew(_lane=None, **changes)

    def read(self, batch: Batch, while_seeding: Guard = nullcontext) -> Batch:
        with while_seeding():
            return self._take_turn(batch)

    def _take_turn(self, batch: Batch) -> Batch:
        assert isinstance(batch, Turn)
        assert self.stream is not None
        worker = get_worker_info()
        assert not self.board.is_shared or (worker is not None and worker.id == batch.lane)
        if batch.opening is not None:
            key = derive(batch.collate_key, batch.lane)
            self._lane, batch.opening = _Lane(self, self.stream, key, *batch.opening), None
        assert self._lane is not None
        if not batch.is_idle and not self._lane.progress.is_done:
            samples, batch.padding = self._lane.next_samples()
            batch.progress, batch.count = self._lane.progress, len(samples)
            if samples:
                key = derive(batch.collate_key, batch.lane, batch.progress.turns, self._lane.rank)
                with generators_kept():
                    batch.value = self.collated(samples, key)
        return batch


class _Lane:
    def __init__(
        self, reader: Reader, stream: Stream, key: int, terms: Terms, start: Progress
    ) -> None:
        self._board, self._stream, self._terms = reader.board, stream, terms
        self.rank, self.progress = terms.rank, start
        if start.is_done:
            return
        self._dataset = stream.share(terms.rank, terms.size, terms.seed, terms.epoch)
        self._samples: Iterator[Any] | None = None
        self._own = OwnGenerators(None if stream.seeds_itself else self._dataset)
        if terms.seed or terms.epoch:  # what the script has seeded them with still counts
            self._own.seed(derive(self._own.digest(), terms.seed, terms.epoch))
        if start.state is not None:
            self._dataset.load_state_dict(copy.deepcopy(start.state))
        self._own_states, self._has_loaded = self._own.states(), start.state is not None
        # Only once, since a stream may seed them itself. torch has done it for a worker.
        if not reader.board.is_shared:
            seed_generators(key)
        self._undrawn = generator_states()
        self._states = self._undrawn if start.draws is None else from_plain_values(start.draws)
        if start.state is None:
            self._read_up_to(start)

    def next_samples(self) -> tuple[list[Any], int]:
        """This rank's, and how many of them are padding."""
        terms, stream, tally = self._terms, self._stream, replace(self.progress.tally)
        place, ranks = (0, 1) if stream.is_divided else (terms.rank, terms.size)
        wanted = terms.batch_size * ranks
        own: list[Any] = []
        first: list[Any] = []
        set_generator_states(self._states)
        self._own.set_states(self._own_states)
        with stream.reading(terms.rank, terms.size):
            for number in range(wanted):
                with self._board.noting(None):
                    self._samples = iter(self._dataset) if self._samples is None else self._samples
                    if (sample := next(self._samples, _END)) is _END:
                        break
                tally.add(sample)
                first = first or [sample]
                if number % ranks == place:
                    own.append(sample)
        self._states, self._own_states = generator_states(), self._own.states()
        if self._has_loaded:
            self._has_loaded = False
            stream.forget_state(self._dataset)
        is_done = tally.samples - self.progress.tally.samples < wanted
        state = draws = None
        if stream.has_state and not is_done:
            state = copy.deepcopy(self._dataset.state_dict())
            draws = (
                None if are_equal(self._states, self._undrawn) else as_plain_values(self._states)
            )
        self.progress = Progress(self.progress.turns + 1, is_done, tally, state, draws)
        if is_done and terms.drop_last:
            return [], 0
        return (own, 0) if own or not terms.pads else (first, len(first))

    def _read_up_to(self, start: Progress) -> None:
        self.progress = Progress()
        while self.progress.turns < start.turns and not self.progress.is_done:
            self.next_samples()
        if self.progress.tally != start.tally:
            raise ValueError(
                f"{type(self._stream.dataset).__name__} does not give the {start.tally.samples} "
                "samples that it gave before the state was saved, so it cannot go on from there: "
                "samples would be lost and repeated. Give each of its shuffles a seed, and let "
                "set_epoch() tell it the epoch. Or call loader.set_epoch(loader.epoch + 1)."
            )
