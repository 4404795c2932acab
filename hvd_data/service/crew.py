"""One rank's workers, and the handing out of its requests among them."""

import itertools
import statistics
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ray
from ray.exceptions import ActorDiedError

from hvd_data.service.shares import worker_name
from hvd_data.service.worker import Worker

_SLOTS = 2  # one request that a worker computes, and one that is on its way
_TRIES = 2
_LATE, _GRACE = 3, 0.5  # times a usual answer's seconds, and seconds on top
_RESTS = (0, 4, 16, 32)  # times as long as a worker took, by how often in a row it was late
_HUNG = 30  # times as long as makes an answer late


@dataclass(eq=False)
class _Request:
    number: int
    key: str
    content: Any
    tries: int = 0
    is_answered: bool = False


@dataclass(eq=False)
class _Member:
    actor: Any
    asked: set[str] = field(default_factory=set)  # to prepare these parcels
    ready: set[str] = field(default_factory=set)
    busy: dict[_Request, float] = field(default_factory=dict)  # since when
    late: set[_Request] = field(default_factory=set)
    times_late: int = 0
    rests_until: float = 0.0

    def is_fit(self, key: str) -> bool:
        is_prepared = key in self.ready and self.asked <= self.ready
        return is_prepared and not self.late and self.rests_until < time.monotonic()


class Crew:
    """One thread calls it. `later` has that thread run something, and `tell` writes to the rank.

    Every request gets one answer, which is empty if no worker gave any.
    """

    def __init__(
        self, rank: str, tell: Callable[..., None], later: Callable[[Callable[[], None]], None]
    ) -> None:
        self._rank, self._tell, self._later = rank, tell, later
        self._actor_class: Any = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Worker)
        self._members: list[_Member] = []
        self._numbers = itertools.count()
        self._parcels: dict[str, Any] = {}
        self._seconds: dict[str, deque[float]] = {}  # that the latest answers took
        self._waiting: deque[_Request] = deque()
        self._told: dict[str, tuple[int, int]] = {}
        self._calls: set[Any] = set()  # Ray drops a result that nothing refers to
        self._job_size = 0

    def offer(self, key: str, parcel: Any) -> None:
        self._parcels[key], self._seconds[key] = ray.put(parcel), deque(maxlen=64)

    def withdraw(self, key: str) -> None:
        self._parcels.pop(key, None)
        self._seconds.pop(key, None)
        for member in self._members:
            member.asked.discard(key)
            member.ready.discard(key)
            member.actor.forget.remote(key)

    def request(self, number: int, key: str, content: Any) -> None:
        self._waiting.append(_Request(number, key, content))

    def resize(self, count: int, job_size: int) -> None:
        self._members.sort(key=lambda member: not member.ready)
        # Only a new worker's name can tell the other ranks of a new size.
        kept = count if job_size == self._job_size else min(count, len(self._members)) - 1
        for member in self._members[max(kept, 0) :]:
            self._dismiss(member)
        self._job_size = job_size
        while len(self._members) < count:
            name = worker_name(self._rank, next(self._numbers), job_size)
            self._members.append(_Member(self._actor_class.options(name=name).remote()))

    def attend(self) -> None:
        """After every event, and now and then."""
        for member in list(self._members):
            for key in self._parcels.keys() - member.asked:
                member.asked.add(key)
                call = member.actor.prepare.remote(key, self._parcels[key])
                self._when_done(call, partial(self._prepared, member, key))
            self._notice_lateness(member)
        for _ in range(len(self._waiting)):
            self._hand_out(self._waiting.popleft())
        counts = {key: sum(one.is_fit(key) for one in self._members) for key in self._parcels}
        state = {key: (count, count * _SLOTS) for key, count in counts.items()}
        if state != self._told:
            self._told = state
            self._tell(("workers", state))

    def _hand_out(self, request: _Request) -> None:
        if request.is_answered:
            return
        fit = [member for member in self._members if member.is_fit(request.key)]
        if not fit or request.tries == _TRIES:
            self._answer(request, [])
        elif len((member := min(fit, key=lambda one: len(one.busy))).busy) >= _SLOTS:
            self._waiting.append(request)
        else:
            request.tries += 1
            member.busy[request] = time.monotonic()
            call = member.actor.compute.remote(request.key, request.content)
            self._when_done(call, partial(self._computed, member, request))

    def _notice_lateness(self, member: _Member) -> None:
        for request, since in list(member.busy.items()):
            if not (seconds := self._seconds.get(request.key)):
                continue
            lateness = (time.monotonic() - since) / (_LATE * statistics.median(seconds) + _GRACE)
            if lateness > _HUNG:
                return self._dismiss(member)
            if lateness > 1 and request not in member.late:
                member.late.add(request)
                self._waiting.appendleft(request)

    def _prepared(self, member: _Member, key: str, outcome: "Future[str | None]") -> None:
        if (error := outcome.exception()) is not None:
            if isinstance(error, ActorDiedError) and error.actor_init_failed:
                cause = str(error).strip().rpartition("\n")[2]
                cure = "Install this version of hvd_data on every host."
                self._tell(("refusal", key, f"A worker cannot start ({cause}). {cure}"))
            self._dismiss(member)
        elif (refusal := outcome.result()) is not None:
            self._tell(("refusal", key, refusal))
        elif key in member.asked:
            member.ready.add(key)

    def _computed(self, member: _Member, request: _Request, outcome: "Future[list[Any]]") -> None:
        if request.key in self._parcels and outcome.exception() is not None:
            return self._dismiss(member)
        if (since := member.busy.pop(request, None)) is not None and request.key in self._seconds:
            self._seconds[request.key].append(seconds := time.monotonic() - since)
            if not member.late:
                member.times_late = 0
            elif member.late == {request}:
                member.rests_until = time.monotonic() + _RESTS[member.times_late] * seconds
                member.times_late = min(member.times_late + 1, len(_RESTS) - 1)
        member.late.discard(request)
        self._answer(request, [] if outcome.exception() else outcome.result())

    def _answer(self, request: _Request, buffers: list[Any]) -> None:
        if not request.is_answered:
            request.is_answered, request.content = True, None
            self._tell(("answer", request.number), buffers)

    def _dismiss(self, member: _Member) -> None:
        if member in self._members:
            self._members.remove(member)
            self._waiting.extendleft(reversed([r for r in member.busy if r not in member.late]))
            member.busy.clear()
            ray.kill(member.actor)

    def _when_done(self, call: Any, then: Callable[[Any], None]) -> None:
        def done(outcome: Any) -> None:
            self._calls.remove(call)
            then(outcome)

        self._calls.add(call)
        call.future().add_done_callback(lambda outcome: self._later(partial(done, outcome)))
