"""What a loader's epochs hold, and where it stands in them. Its passes and its sampler share it."""

import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from hvd_data.advice import advise
from hvd_data.arguments import whole_number
from hvd_data.loader import seeds
from hvd_data.loader.cursor import Cursor, Mark, Position
from hvd_data.loader.loops import CallSite
from hvd_data.loader.mixing import check_mixing
from hvd_data.loader.presharded import EvenedPlan, PreshardedSchedule
from hvd_data.loader.record import Record
from hvd_data.loader.relay import SamplerLink
from hvd_data.loader.schedules import Schedule, schedule_for
from hvd_data.loader.settings import Settings
from hvd_data.loader.state import Identity, decode, encode
from hvd_data.loader.stats import StarvationAlarm
from hvd_data.loader.streams.schedule import StreamSchedule
from hvd_data.order.blocks import BlockOrder
from hvd_data.order.plan import Plan, Step, known_step_count
from hvd_data.order.strided import StridedPlan
from hvd_data.pipeline.batch import Batch
from hvd_data.pipeline.fetch import Lookahead
from hvd_data.samplers.foreign import keeps_its_place

_LEAST_AHEAD = 1024
_MOST_SHOWN = 10


class Epochs:
    def __init__(self, settings: Settings, drawn_seed: int | None) -> None:
        """`drawn_seed` is from a `generator=`."""
        self.settings, self.schedule = settings, _schedule_for(settings)
        self.cursor = Cursor(
            settings.training, settings.training and not settings.may_be_evaluation
        )
        self.starvation = StarvationAlarm()
        self.settled_seed = drawn_seed if settings.seed is None else settings.seed
        self._has_no_seed = self.settled_seed is None
        self._has_unchecked_stream = self._has_begun = self._is_mixing_checked = False
        self._advised_of: set[str] = set()
        # A framework may answer these otherwise.
        self.on_sampler_epoch: Callable[[Epochs, int], None] = Epochs.set_epoch_through_sampler
        self.batches_held: Callable[[CallSite], int | None] = lambda site: 0  # None is unknown
        schedule = self.schedule
        is_told = isinstance(schedule, StreamSchedule) and schedule.stream.follows_epochs
        self.link = SamplerLink(settings.dataset if is_told else settings.source, self)

    # What an epoch holds

    @property
    def seed(self) -> int:
        """It is settled by the first pass that moves the cursor."""
        if self.settled_seed is not None:
            return self.settled_seed
        is_free = self.settings.training and self.settings.world is None
        return seeds.unused_seed(self._data()) if is_free and not self.cursor.is_chosen else 0

    def plan(self) -> Plan:
        return self.schedule.plan(self.seed)

    def checked_plan(self) -> Plan:
        settings, plan = self.settings, self.plan()
        settings.check_in(self.schedule.world)
        is_empty = known_step_count(plan) == 0 and not keeps_its_place(settings.index_source)
        if settings.training and is_empty:
            cure = "Lower the batch size, or pass drop_last=False."
            raise ValueError(
                f"The training loader has no steps: the dataset has {len(settings.dataset)} "
                f"samples for {self.schedule.world.size} rank(s) ({self.schedule.batching}). "
                + (cure if settings.drop_last else "Check the dataset and the sampler.")
            )
        return plan

    def steps(self, plan: Plan, start: Mark) -> Iterator[Step]:
        if not self._is_mixing_checked and self.settings.shuffle != "blocks":
            check_mixing(self.settings.dataset, _own(plan))
            self._is_mixing_checked = True
        if start.ended:
            return iter(())
        self.link.tell_sampler(start.epoch)
        return plan.steps(start.epoch, start.position)

    def lookahead(self, plan: Plan) -> Lookahead:
        """Far enough to see all the uses of a block."""
        samples = 0 if self.schedule.is_foreign else _LEAST_AHEAD
        plan = _own(plan)
        if isinstance(plan, StridedPlan) and isinstance(plan.order, BlockOrder):
            samples = max(plan.order.layout.span // plan.size, _LEAST_AHEAD)
        return Lookahead(samples, self.schedule.world.size)

    def identity(self, seed: int | None = None) -> Identity:
        """Of what a pass that starts now would read."""
        seed = self.seed if seed is None else seed
        return Identity(seed, self.schedule.order_name(seed), *self.schedule.contents())

    def unasked_shuffle(self, position: Position) -> tuple[int, ...] | None:
        """What its order depends on, if a seed that the script did not give shuffles it."""
        if not (self._has_no_seed and self.schedule.is_shuffled_by_the_seed):
            return None
        world = self.schedule.world
        return position.record.identity.seed, position.start.epoch, world.rank, world.size

    # What passes report

    def agreement_is_due(self, batches_asked: int, is_stream: bool) -> bool:
        """At a training pass's second batch, even if that is the first of the next stream."""
        is_due = batches_asked == 2 or (is_stream and self._has_unchecked_stream)
        if is_stream:  # a peek on one rank must leave this as it is on the others
            self._has_unchecked_stream = batches_asked == 1 and not is_due
        return is_due and self.settings.training

    def note_progress(self, position: Position, identity: Identity, has_run_out: bool) -> None:
        if not position.counts:
            return
        if self.settled_seed is None:
            self.settled_seed = identity.seed
        has_ended = position.mark.ended or (has_run_out and self.settings.is_iterable)
        is_news = has_ended or not self._has_begun
        if is_news and self.settings.training and self.settings.world is None:
            was_given = not self._has_no_seed
            seeds.note_use(self._data(identity), identity.seed, was_given, has_ended)
        self._has_begun = True

    def leave(self, position: Position) -> None:
        self.cursor.leave(position)
        if self.settled_seed is None and self.cursor.next != Mark(0) and not self.cursor.is_chosen:
            self.settled_seed = position.record.identity.seed  # peeks have begun to go on

    def count_errors(self, record: Record, batch: Batch, max_errors: int) -> None:
        for error in (error for errors in batch.errors.values() for error in errors):
            record.errors.setdefault(name := repr(error.index), error)
            if len(record.errors) > max_errors:
                shown = list(record.errors.values())[-_MOST_SHOWN:]
                raise RuntimeError(
                    f"{len(record.errors)} unreadable samples in this pass are more than "
                    f"max_errors={max_errors}. Repair them (`hvd-data check PATH` finds all), or "
                    "raise max_errors.\n" + "\n".join(f"  {bad}" for bad in shown)
                )
            if name not in self._advised_of:
                self._advised_of.add(name)
                outcome = "Another takes its place" if record.substitutes else "It is left out"
                advise(f"{error}. {outcome}.")

    # Choosing a place

    def set_epoch(self, epoch: int) -> None:
        self.cursor.set_epoch(whole_number("epoch", epoch, 0))

    def set_epoch_through_sampler(self, epoch: int) -> None:
        loaded = self.cursor.loaded if self.cursor.is_just_loaded else None
        # A script may well go back to the start of the epoch that it has just finished.
        if self.settings.training and loaded and epoch < loaded.epoch - (not loaded.position):
            raise ValueError(
                f"sampler.set_epoch({epoch}) would discard the state that was just loaded, which "
                f"is in epoch {loaded.epoch}. To resume, count the epochs from loader.epoch. To go "
                "back on purpose, call loader.set_epoch() first."
            )
        self.set_epoch(epoch)

    def state(self, step: int | None) -> dict[str, Any]:
        self.link.refuse_state()
        position = self.cursor.to_be_saved()
        if step is not None:
            position = position or (self.cursor.last if self.cursor.loaded is None else None)
            mark = self._mark_after(whole_number("step", step, 0), position)
        else:
            mark = self.cursor.next if position is None else self._mark_in_the_loop(position)
        # A Subset's indices are hashed once a pass, since a loop may save in every step.
        is_open = position is not None and self.cursor.is_open(position)
        return encode(mark, position.record.identity if position and is_open else self.identity())

    def snapshot(self, before_batch_in_hand: bool = False) -> tuple[Mark, Mark | None]:
        """The arguments of a `Cursor.load` after which the script goes on as it would have."""
        if (running := self.cursor.running) is None:
            stopped = self.cursor.stopped
            return self.cursor.next, None if stopped is None else stopped.mark
        return running.marks[-min(1 + before_batch_in_hand, len(running.marks))], None

    def states(self, before_batch_in_hand: bool) -> list[dict[str, Any]]:
        """The arguments of a `load` that also remembers a `break`."""
        marks, running = self.snapshot(before_batch_in_hand), self.cursor.running
        identity = self.identity() if running is None else running.record.identity
        return [encode(mark, identity) for mark in marks if mark is not None]

    def load(self, *states: Any) -> None:
        """A state, and perhaps the place where a `break` had left the pass before it."""
        saved = [decode(state) for state in states]
        seed = saved[0].identity.seed if self.settings.seed is None else self.settings.seed
        plan = self.schedule.plan(seed)
        end = plan.length if isinstance(plan, StridedPlan) else None
        for one in saved:
            one.check_fits(self.identity(seed), self.settings.dataset, end)
        self.settled_seed, self._has_unchecked_stream = seed, False
        self.cursor.load(*(one.mark for one in saved))

    def _mark_after(self, step: int, position: Position | None) -> Mark:
        has_record = position is not None and position.record is not None
        plan = position.record.plan if position and has_record else self.plan()
        marks = [self.cursor.next] if position is None else position.marks
        for mark in reversed(marks):
            if plan.step_at(mark.position) == step:
                return mark
        first, last = (plan.step_at(mark.position) for mark in (marks[0], marks[-1]))
        raise ValueError(
            f"step={step}, but this pass has gone from step {first} to step {last} of epoch "
            f"{marks[-1].epoch}. Count from the epoch's start, also after resuming."
        )

    def _mark_in_the_loop(self, position: Position) -> Mark:
        held = self.batches_held(position.site)
        if position.record is None:
            return position.mark
        if held is None or position.site.thread != threading.get_ident():
            raise RuntimeError(
                "Another thread or a prefetching wrapper takes this loader's batches, so it cannot "
                "tell which of them the loop has trained on. Pass state_dict(step=n), with the "
                "number of this epoch's steps that are done."
            )
        return position.marks[-min(1 + held, len(position.marks))]

    def _data(self, identity: Identity | None = None) -> Hashable:
        """Equal for loaders that would give the same batches if they had the same seed."""
        identity = identity or self.identity(seed=0)
        kind, is_shared = type(self.settings.dataset).__qualname__, self.schedule.world.size > 1
        order = self.schedule.order_name(0)
        return kind, identity.length, identity.fingerprint, identity.names, order, is_shared


def _schedule_for(settings: Settings) -> Schedule:
    if settings.is_iterable:
        return StreamSchedule(settings)
    return PreshardedSchedule(settings) if settings.presharded else schedule_for(settings)


def _own(plan: Plan) -> Plan:
    return plan.own if isinstance(plan, EvenedPlan) else plan
