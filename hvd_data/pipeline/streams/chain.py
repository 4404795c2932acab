"""The chain for a stream: the lanes take turns, and their batches are finished as any others."""

import contextlib
import itertools
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hvd_data.order.keys import Purpose, derive
from hvd_data.order.plan import Step
from hvd_data.pipeline.batch import Batch, Batches
from hvd_data.pipeline.chain import finishing_stages, through
from hvd_data.pipeline.executors import Executor
from hvd_data.pipeline.executors.inline import InlineExecutor
from hvd_data.pipeline.executors.workers import WorkerExecutor
from hvd_data.pipeline.options import Options
from hvd_data.pipeline.streams.kinds import Stream
from hvd_data.pipeline.streams.lanes import LaneReader, Progress, Terms, Turn

_NOTHING = np.empty(0, dtype=np.int64)
_NO_STEP = Step(0, _NOTHING, _NOTHING, 0, 0, False)


@dataclass(frozen=True)
class Place:
    """Where one rank stands in its stream."""

    lanes: tuple[Progress, ...]
    lap: int = 0  # how often it has run out and begun again
    turn: int = 0  # the next one, of all lanes

    @property
    def is_done(self) -> bool:
        return all(lane.is_done for lane in self.lanes)

    @property
    def signs(self) -> list[tuple[int, ...]]:
        """Two lanes, of any ranks, that share one of these repeat each other."""
        signs = [lane.tally.sign(False) for lane in self.lanes]
        signs += [lane.tally.sign(True) for lane in self.lanes if lane.is_done]
        return [sign for sign in signs if sign is not None]


class StreamChain:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._built_for: Options | None = None
        self._executor: Executor

    def check(self, options: Options) -> None:
        name = type(self.stream.dataset).__name__
        if options.max_errors:
            raise ValueError(
                f"max_errors={options.max_errors} cannot work with a stream: {name}'s iterator "
                "ends with its first error. Catch errors inside it, as WebDataset's handler= does."
            )
        if options.service is not None:
            raise ValueError(
                f"The service cannot compute {name}, which is a stream: its batches come one "
                "after another from one iterator. Pass service=False, or use a map-style dataset."
            )
        if options.fast:
            raise ValueError(f"fast=True, but {name} is a stream, which has no fast path")
        if options.num_workers > 1 and not self.stream.reaches_workers:
            raise ValueError(
                f"Each of the {options.num_workers} workers would read all of this pipeline's "
                "shards. Put webdataset.split_by_worker after the list of shards."
            )

    def explain(self, options: Options) -> str:
        workers = options.num_workers
        readers = f"{workers} worker(s)" if workers else "the loop's own thread"
        cure = "" if workers else " If it divides itself among workers, pass num_workers=."
        return f"A stream ({self.stream.name}), read in Python by {readers}.{cure}"

    def read(
        self, terms: Terms, start: Place, options: Options
    ) -> Generator[tuple[Turn, Place], None, Place]:
        """Each turn of a lap that is a step, with the place after it. Returns the lap's end."""
        place = start
        if place.is_done:
            return place
        turns = self._executor_for(options).run(self._turns(terms, start), iter(()))
        with contextlib.closing(turns):
            for number, turn in enumerate(turns, start.turn - start.turn % len(start.lanes)):
                assert isinstance(turn, Turn)
                if turn.progress is None:
                    continue
                lanes = list(place.lanes)
                before, lanes[turn.lane] = lanes[turn.lane], turn.progress
                place = replace(place, lanes=tuple(lanes), turn=number + 1)
                self._refuse_repeating_lanes(place)
                # Ranks that divide the same samples keep equal steps, even if one gets none.
                has_read = turn.progress.tally.samples > before.tally.samples
                if turn.count or (has_read and not terms.drop_last):
                    yield turn, place
                del turn
                if place.is_done:
                    break
        return place

    def finish(self, batches: Iterator[Batch], options: Options) -> Batches:
        return through(finishing_stages(options, []), batches)

    def _turns(self, terms: Terms, start: Place) -> Iterator[Batch]:
        """torch hands them to its workers in turn, beginning with the first."""
        own_rank = terms.rank if self.stream.is_divided else 0
        key = derive(Purpose.STREAM, terms.seed, terms.epoch, start.lap, own_rank)
        count = len(start.lanes)
        for number in itertools.count():
            lane, is_idle = number % count, number < start.turn % count
            opening = (terms, start.lanes[lane]) if number < count else None
            yield Turn(_NO_STEP, 0, 0, key, lane=lane, opening=opening, is_idle=is_idle)

    def _executor_for(self, options: Options) -> Executor:
        if options != self._built_for:
            self.check(options)
            dataset, collate_fn = self.stream.dataset, options.collate_fn
            reader = LaneReader(
                dataset, collate_fn, options.is_batched, 0, None, None, stream=self.stream
            )
            self._built_for = options
            if options.num_workers:
                self._executor = WorkerExecutor(reader, options)
            else:
                self._executor = InlineExecutor(reader, options.timeout)
        return self._executor

    def _refuse_repeating_lanes(self, place: Place) -> None:
        signs = place.signs
        if len(set(signs)) < len(signs):
            raise RuntimeError(
                f"Two workers give the same samples of {type(self.stream.dataset).__name__}, "
                "which would be trained on twice. Divide the work in its __iter__ by "
                "torch.utils.data.get_worker_info(), or pass num_workers=0."
            )
