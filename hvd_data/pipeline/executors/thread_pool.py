"""The threads of one loader.

They are Python threads that stay inside the core, without the GIL, from sample to sample and from
batch to batch. One comes out only for a sample that needs Python, such as a file for Pillow.
"""

import ctypes
import itertools
import os
import threading
import time
import weakref

import numpy as np
from PIL import Image

from hvd_data.datasets.ingredients import Ingredients
from hvd_data.native import core
from hvd_data.native.core import Status
from hvd_data.native.inputs import decoded
from hvd_data.native.request import Renderer, Rendering, Request
from hvd_data.order.keys import Indices
from hvd_data.runtime.deadline import Deadline
from hvd_data.storage.held import Fetched, holding

_JOIN_SECONDS = 2


class Job:
    """A request for samples of one dataset, and what became of those that its rows do not hold."""

    def __init__(
        self, request: Request, ingredients: Ingredients, indices: Indices, fetched: Fetched | None
    ) -> None:
        self.request, self.ingredients, self.indices = request, ingredients, indices
        self.other_sized: dict[int, Rendering] = {}  # by slot
        self.declined: set[int] = set()
        self.is_abandoned = False
        self._fetched = fetched
        self._find_inputs()

    def _find_inputs(self) -> None:
        with holding(self._fetched):
            self.request.read_from([one.fetch(self.indices) for one in self.ingredients.sources])

    def rescue(self, renderer: Renderer, slot: int, status: Rendering | int) -> None:
        try:
            if status == Status.OTHER_SIZE:
                status = renderer.render(self.request, slot)
            if status == Status.NEEDS_PIXELS:
                with holding(self._fetched):
                    images = self.ingredients.load(int(self.indices[slot]))
                given = [decoded(image) for image in images if image is not None]
                status = renderer.render(self.request, slot, given)
        except BaseException:  # the general path will meet it too, and knows what to do
            status = Status.DECLINED
        if not isinstance(status, Rendering):
            self.declined.add(slot)
        elif not status.in_batch:
            self.other_sized[slot] = status

    def forget_exceptions(self) -> None:
        """Before it runs again: then only the rows whose inputs have not changed are kept."""
        self.request.stamps[[*self.other_sized, *self.declined]] = 0
        self.other_sized, self.declined = {}, set()
        self._find_inputs()

    def being_read(self) -> list[str]:
        slots = np.flatnonzero(self.request.busy)
        sources = self.ingredients.sources
        return [source.path(int(self.indices[slot])) for slot in slots for source in sources]


class _Queue:
    """What the threads share. It keeps each job alive for as long as the core may touch it."""

    def __init__(self) -> None:
        self.core = core.library()
        self.address = core.owned_by(self, self.core.hvd_queue_new(), self.core.hvd_queue_free)
        self.jobs: dict[int, Job] = {}
        self.lock = threading.Lock()

    def serve(self, renderer: Renderer) -> None:
        request, slot = ctypes.c_ssize_t(), ctypes.c_int64()
        found = ctypes.byref(request), ctypes.byref(slot)
        while (
            status := self.core.hvd_work(self.address, renderer.address, *found)
        ) != Status.STOPPED:
            self.jobs[request.value].rescue(renderer, slot.value, status)
            self.core.hvd_finish(self.address, request.value, slot.value)

    def add(self, job: Job, is_urgent: bool) -> None:
        with self.lock:
            # Nobody waits for a job that was abandoned, or lost to an interrupt.
            for earlier in list(self.jobs.values()):
                self.has_ended(earlier)
            self.jobs[job.request.address] = job
            self.core.hvd_submit(self.address, job.request.address, is_urgent)

    def has_ended(self, job: Job, seconds: float = 0) -> bool:
        """Lets go of the job if it has."""
        if not self.core.hvd_wait(self.address, job.request.address, int(seconds * 1000)):
            return False
        self.jobs.pop(job.request.address, None)
        return True


class ThreadPool:
    """They end when this object is dropped."""

    def __init__(self, count: int) -> None:
        Image.init()  # or a fork could catch a thread halfway through an import
        self._pid = os.getpid()
        self._queue = _Queue()
        self._threads: list[threading.Thread] = []
        self._numbers = itertools.count()
        self._stand_ins = 0
        weakref.finalize(self, _stop, self._pid, self._queue, self._threads)
        for _ in range(count):
            self._start_one()

    @property
    def is_here(self) -> bool:
        """False in a fork."""
        return os.getpid() == self._pid

    def submit(self, job: Job, is_urgent: bool = False) -> None:
        self._queue.add(job, is_urgent)

    def wait(self, job: Job, deadline: Deadline) -> None:
        if not self.is_here:
            raise RuntimeError("A pass cannot go on in a forked process: call iter(loader) there.")
        while not self._queue.has_ended(job, deadline.TICK):
            self._replace_stuck_threads()
            busy = [(id(one), one.request.busy.tobytes()) for one in self._jobs()]
            deadline.check(lambda: job.being_read() or self._being_read(), progress=busy)
        if self._stand_ins:
            self._replace_stuck_threads()

    def abandon(self, job: Job) -> None:
        """Returns at once, even if a thread is stuck on one of the job's files."""
        if self.is_here:
            with self._queue.lock:
                job.is_abandoned = True
                self._queue.core.hvd_cancel(self._queue.address, job.request.address)
                self._queue.has_ended(job)

    def _jobs(self) -> list[Job]:
        return list(self._queue.jobs.values())

    def _being_read(self) -> list[str]:
        return [name for job in self._jobs() for name in job.being_read()]

    def _replace_stuck_threads(self) -> None:
        """One stands in for each thread that is still at an abandoned job, until that is back."""
        stuck = sum(int(job.request.busy.sum()) for job in self._jobs() if job.is_abandoned)
        for _ in range(stuck - self._stand_ins):
            self._start_one()
        for _ in range(self._stand_ins - stuck):
            self._queue.core.hvd_dismiss_one(self._queue.address)
        self._stand_ins = stuck

    def _start_one(self) -> None:
        name = f"hvd_data-{next(self._numbers)}"
        thread = threading.Thread(
            target=self._queue.serve, args=(Renderer(),), name=name, daemon=True
        )
        thread.start()
        self._threads[:] = [*filter(threading.Thread.is_alive, self._threads), thread]


def _stop(pid: int, queue: _Queue, threads: list[threading.Thread]) -> None:
    if os.getpid() != pid:
        return
    queue.core.hvd_stop(queue.address)
    deadline = time.monotonic() + _JOIN_SECONDS
    for thread in threads:
        if thread is not threading.current_thread():
            thread.join(max(deadline - time.monotonic(), 0))
