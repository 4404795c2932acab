"""What the passes of one loader share."""

import contextlib
import itertools
import warnings
import weakref
import zlib
from typing import Any

from torch.utils.data import DistributedSampler

from hvd_data.datasets.identity import fingerprint
from hvd_data.engines.contract import Delivery
from hvd_data.engines.reading import SampleReader
from hvd_data.engines.routing import Router
from hvd_data.loader.agreement import agree
from hvd_data.loader.cursor import Cursor, Mark, Progress
from hvd_data.loader.gathering import gather
from hvd_data.loader.record import Record
from hvd_data.loader.relay import link_epochs
from hvd_data.loader.settings import Settings
from hvd_data.loader.state import Identity, decode, encode
from hvd_data.loader.stats import StarvationAlarm
from hvd_data.order.plan import Plan, Step
from hvd_data.order.strided import StridedPlan
from hvd_data.samplers.schedules import ForeignSchedule
from hvd_data.samplers.sharded import ShardedSampler

_MOST_ERRORS_SHOWN = 10


class Service:
    def __init__(self, settings: Settings, max_errors: int, fast: bool | None) -> None:
        self.schedule = settings.schedule()
        self.foreign = isinstance(self.schedule, ForeignSchedule)
        self.training, self.seed = settings.training, settings.seed
        self.cursor = Cursor(self.training)
        self.relay = link_epochs(settings.source, self.cursor)
        self.alarm = StarvationAlarm()
        fills_slots = self.training or settings.pad
        substitutes = self.schedule.substitutes if fills_slots else None
        self._reader = SampleReader(settings.dataset, max_errors, substitutes)
        self._settings, self._fast = settings, fast
        self._fingerprint = fingerprint(settings.dataset)
        self._warned_of: set[int] = set()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.router = Router(self._reader, self._fast)
        self._records: weakref.WeakKeyDictionary[Progress, Record] = weakref.WeakKeyDictionary()
        self._last_record: Record | None = None
        self._last_counted = self._streamed_unchecked = False

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the cursor, but no workers, threads or running passes."""
        return {**vars(self), "router": None, "_records": None, "_last_record": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_afresh()

    @property
    def record(self) -> Record | None:
        """Of the running pass, or else of the last one."""
        running = self.cursor.running
        if running is not None and (running.counted or running.loop):
            return self._records.get(running, self._last_record)
        return self._last_record

    def checked_plan(self) -> Plan:
        plan = self.schedule.plan()
        if self.training and _known_step_count(plan) == 0:
            cure = "Lower the batch size, or pass drop_last=False."
            raise ValueError(
                f"The training loader has no steps: the dataset has {len(self._reader.dataset)} "
                f"samples for {self.schedule.world.size} rank(s) ({self.schedule.batching}). "
                + (cure if self._settings.drop_last else "Check the dataset and the sampler.")
            )
        return plan

    def new_record(self, plan: Plan, start: Mark) -> Record:
        return Record.of(plan, start, substitutes=self._reader.substitutes is not None)

    def remember(self, progress: Progress, record: Record, failed: bool = False) -> None:
        """A peek does not replace the record of a real pass."""
        self._records[progress] = record
        if progress.counted or failed or not self._last_counted:
            self._last_record = record
            self._last_counted |= progress.counted

    def tolerate(self, record: Record, delivery: Delivery) -> None:
        """Count a batch's unreadable samples against `max_errors`."""
        for error in itertools.chain.from_iterable(delivery.errors.values()):
            record.errors.setdefault(error.index, error)
            if len(record.errors) > self._reader.max_errors:
                shown = list(record.errors.values())[-_MOST_ERRORS_SHOWN:]
                raise RuntimeError(
                    f"{len(record.errors)} unreadable samples in this pass are more than "
                    f"max_errors={self._reader.max_errors}. Repair them (`hvd-data check PATH` "
                    "finds all), or raise max_errors.\n" + "\n".join(f"  {bad}" for bad in shown)
                )
            if error.index not in self._warned_of:
                self._warned_of.add(error.index)
                outcome = "Another takes its place" if record.substitutes else "It is left out"
                warnings.warn(f"{error}. {outcome}.", stacklevel=2)

    def set_epoch(self, epoch: int) -> None:
        self.cursor.set_epoch(epoch)
        if self.relay is not None and self.cursor.running is None:
            self.relay.tell_sampler(self.cursor.mark.epoch)

    def state(self) -> dict[str, Any]:
        return encode(self.cursor.saved_mark(), self._identity())

    def snapshot(self, before_batch_in_hand: bool) -> list[dict[str, Any]]:
        """The arguments of a `load` that also remembers a `break`."""
        marks = self.cursor.snapshot(before_batch_in_hand)
        return [encode(mark, self._identity()) for mark in marks if mark is not None]

    def load(self, *states: Any) -> None:
        identity = self._identity()
        end = identity.length if isinstance(self.schedule.plan(), StridedPlan) else None
        self.cursor.load(*(decode(state, identity, end) for state in states))
        self._streamed_unchecked = False

    def agreement_is_due(self, batches_asked: int, streaming: bool) -> bool:
        """At a training pass's second batch, even if that is the first of the next stream."""
        due = batches_asked == 2 or (streaming and self._streamed_unchecked)
        if streaming:  # a peek on one rank must leave this as it is on the others
            self._streamed_unchecked = batches_asked == 1 and not due
        return due and self.training

    def agree(self, call: str, record: Record | None, first_step: Step | None = None) -> None:
        world = self.schedule.world
        if world.size == 1 or world.backend == "detached":
            return
        identity = self._identity()
        facts: dict[str, Any] = {
            "call": f"{call} a{' training' if self.training else 'n evaluation'} loader",
            "dataset": identity.dataset,
            "seed": identity.seed,
            "order": identity.order,
            "batches": self.schedule.batching,
        }
        if self.training and record is not None:
            start = record.start
            steps = _known_step_count(record.plan)
            facts.update(epoch=start.epoch, position=start.position, steps=steps)
        sign = zlib.crc32(first_step.indices.tobytes()) if first_step and self.foreign else None
        agree(world, facts, sign)

    def gather(self, values: Any) -> Any:
        if not self._settings.sharded:
            return values
        record = self.record
        self.agree("gathering", record)
        source = self._settings.index_source
        pads_unmarked = not self.training or isinstance(source, DistributedSampler | ShardedSampler)
        rows = None if record is None else record.rows()
        return gather(self.schedule.world, rows, values, self.foreign and pads_unmarked)

    def _identity(self) -> Identity:
        length = len(self._reader.dataset)
        return Identity(self.seed, self.schedule.order_name, length, self._fingerprint)


def _known_step_count(plan: Plan) -> int | None:
    with contextlib.suppress(TypeError, NotImplementedError):
        return plan.step_count(0)
    return None
