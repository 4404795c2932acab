"""One run: the batches that are under way, here or on the service, in their order.

It all happens on the loop's thread, since the local executors borrow that thread's generators.
"""

import pickle
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

from hvd_data.pipeline.batch import Batch
from hvd_data.pipeline.executors import Executor
from hvd_data.pipeline.executors.service.judging import Answer, Judge
from hvd_data.pipeline.executors.service.lane import Lane
from hvd_data.pipeline.executors.service.pacing import Pace
from hvd_data.runtime.deadline import Deadline
from hvd_data.runtime.world import job_world
from hvd_data.service.link import Link, Offer, Reply


@dataclass(eq=False)
class _Entry:
    batch: Batch
    reply: Future[Reply] | None = None  # None if the service was not asked
    sent_at: float = 0.0
    is_opened: bool = False
    answer: Answer | None = None  # None until it is opened, and if it was lost
    own: Batch | Exception | None = None  # the rank's result
    earlier: Batch | None = None  # the rank's first result, if it has to compute a second


class Window:
    def __init__(
        self, batches: Iterator[Batch], local: Executor, link: Link, offer: Offer, judge: Judge
    ) -> None:
        self._batches, self._link, self._offer, self._judge = batches, link, offer, judge
        self._entries: deque[_Entry] = deque()
        self._lane, self._pace = Lane(local, self._pick), Pace()
        self._job_size = job_world(communicates=False).size

    def take(self) -> Batch | None:
        asked_at = time.monotonic()
        self._link.attend(self._offer, self._job_size)
        if not self._entries and self._admit() is None:
            return None
        if self._lane.pending and self._lane.pending[0] is None:
            self._advance_lane()  # so that the rank's cores get a batch in place of the blank
        while not self._is_settled(first := self._entries[0]):
            self._ask_service()
            if self._is_left_to_rank(first, set()):
                self._advance_lane()
            else:
                assert first.reply is not None
                wait([first.reply], Deadline.TICK)
        self._entries.popleft()
        self._pace.note_step(asked_at, time.monotonic() - asked_at, self._link.slots(self._offer))
        self._ask_service()
        if isinstance(first.own, Exception):
            raise first.own
        if first.own is not None:
            return first.own
        assert first.answer is not None
        return self._judge.accepted(first.batch, first.answer)

    def close(self) -> None:
        self._lane.close()
        self._entries.clear()
        del self._lane  # which refers to this object

    def _is_settled(self, entry: _Entry) -> bool:
        self._open(entry)
        if entry.own is None:
            return entry.answer is not None and not self._is_left_to_rank(entry, set())
        if entry.answer is None or isinstance(entry.own, Exception):
            return True
        if self._judge.is_confirmed(entry.answer, entry.own, entry.earlier):
            return True
        entry.earlier, entry.own = entry.own, None
        return False

    def _is_left_to_rank(self, entry: _Entry, on_trial: set[str]) -> bool:
        """`on_trial` has the hosts of which an earlier batch is being checked, and gets more."""
        self._open(entry)
        if entry.reply is None:
            return True
        if not entry.is_opened:
            return time.monotonic() - entry.sent_at > self._pace.patience()
        answer = entry.answer
        if answer is None or answer.failure or answer.other_file or entry.earlier is not None:
            return True
        if self._judge.trusts(answer.host) or answer.host in on_trial:
            return False
        on_trial.add(answer.host)
        return True

    def _open(self, entry: _Entry) -> None:
        if entry.reply is not None and not entry.is_opened and entry.reply.done():
            buffers, arrived_at = entry.reply.result()
            entry.is_opened = True
            if buffers:
                self._pace.note_answer(arrived_at - entry.sent_at, sum(map(len, buffers)))
                entry.answer = self._judge.opened(buffers)

    def _admit(self) -> _Entry | None:
        if (batch := next(self._batches, None)) is None:
            return None
        self._entries.append(_Entry(batch))
        return self._entries[-1]

    def _ask_service(self) -> None:
        most = self._pace.served(self._link.slots(self._offer))
        room = int(most) - sum(entry.reply is not None for entry in self._entries)
        for _ in range(min(room, self._link.free_slots(self._offer))):
            if (entry := self._admit()) is None:
                return
            if (request := _pickled(entry.batch)) is None:
                return
            entry.sent_at = time.monotonic()
            entry.reply = self._link.request(self._offer, request)

    def _advance_lane(self) -> None:
        slots = self._link.slots(self._offer)
        was_busy = bool(self._lane.pending) and self._link.free_slots(self._offer) < slots / 2
        entry, outcome = self._lane.advance()
        if entry is None:
            if isinstance(outcome, Exception):
                raise outcome
            return
        entry.own = outcome
        if was_busy and entry.reply is None and self._link.free_slots(self._offer) == slots:
            self._pace.note_idle_service(1 + sum(map(bool, self._lane.pending)))

    def _pick(self) -> tuple[_Entry, Batch] | None:
        """For the rank's own cores: what the service has failed at, or else the next batch."""
        on_trial: set[str] = set()
        pending = set(filter(None, self._lane.pending))
        for entry in self._entries:
            is_left = self._is_left_to_rank(entry, on_trial)
            if is_left and entry.own is None and entry not in pending:
                return entry, entry.batch
        self._ask_service()
        if sum(entry.own is not None for entry in self._entries) > len(self._lane.pending):
            return None  # they are far enough ahead
        if len(pending) + 1 > self._pace.own and self._link.slots(self._offer):
            return None
        new = self._admit()
        return None if new is None else (new, new.batch)


def _pickled(batch: Batch) -> bytes | None:
    """None if a sampler's keys cannot travel."""
    import cloudpickle

    dumps: Any = pickle.dumps if batch.step.keys is None else cloudpickle.dumps
    try:
        return bytes(dumps(batch, protocol=5))
    except (pickle.PicklingError, TypeError):
        return None
