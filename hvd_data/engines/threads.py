"""The threads of one loader.

They are Python threads that stay inside the core, without the GIL, from sample to sample and from
batch to batch. One comes out only for a sample that needs Python, such as a file for Pillow.
"""

import ctypes
import os
import threading
import time
import weakref

from PIL import Image

from hvd_data.engines.origins import Origin
from hvd_data.native import core
from hvd_data.native.core import Status
from hvd_data.native.request import Renderer, Rendering, Request, given_pixels
from hvd_data.order.keys import Indices

_WAKE_MILLISECONDS = 50  # how soon a waiting loop notices Ctrl-C
_JOIN_SECONDS = 2


class Job:
    """A request, and what became of the slots that its outputs do not hold."""

    def __init__(self, request: Request, origin: Origin, indices: Indices) -> None:
        self.request, self.origin, self.indices = request, origin, indices
        self.apart: dict[int, Rendering] = {}  # of another size
        self.declined: set[int] = set()

    def rescue(self, renderer: Renderer, slot: int, status: Rendering | int) -> None:
        try:
            if status == Status.OTHER_SIZE:
                status = renderer.render(self.request, slot)
            if status == Status.NEEDS_PIXELS:
                images = self.origin.pixels(int(self.indices[slot]))
                status = renderer.render(self.request, slot, given_pixels(images))
        except BaseException:  # the general path will meet it too, and knows what to do
            status = Status.DECLINED
        if not isinstance(status, Rendering):
            self.declined.add(slot)
        elif not status.in_batch:
            self.apart[slot] = status


class _Queue:
    """What the threads share. It keeps each job alive for as long as the core may touch it."""

    def __init__(self) -> None:
        self.core = core.library()
        self.address = core.owned_by(self, self.core.hvd_queue_new(), self.core.hvd_queue_free)
        self.jobs: dict[int, Job] = {}

    def serve(self, renderer: Renderer) -> None:
        request, slot = ctypes.c_ssize_t(), ctypes.c_int64()
        found = ctypes.byref(request), ctypes.byref(slot)
        while (
            status := self.core.hvd_work(self.address, renderer.address, *found)
        ) != Status.STOPPED:
            self.jobs[request.value].rescue(renderer, slot.value, status)
            self.core.hvd_finish(self.address, request.value)


class Threads:
    """They end when this object is dropped."""

    def __init__(self, count: int) -> None:
        Image.init()  # or a fork could catch a thread halfway through an import
        self._pid = os.getpid()
        self._queue = _Queue()
        self._submitting = threading.Lock()
        threads: list[threading.Thread] = []
        weakref.finalize(self, _stop, self._pid, self._queue, threads)
        for number in range(count):
            name = f"hvd_data-{number}"
            thread = threading.Thread(
                target=self._queue.serve, args=(Renderer(),), name=name, daemon=True
            )
            thread.start()
            threads.append(thread)

    @property
    def are_here(self) -> bool:
        """False in a fork."""
        return os.getpid() == self._pid

    def submit(self, job: Job) -> None:
        with self._submitting:
            # Nobody waits for a job that was abandoned, or lost to an interrupt.
            for oldest in list(self._queue.jobs.values()):
                if not self._has_ended(oldest, 0):
                    break
            self._queue.jobs[job.request.address] = job
            self._queue.core.hvd_submit(self._queue.address, job.request.address)

    def wait(self, job: Job, timeout: float) -> None:
        """A timeout of 0 is none."""
        if not self.are_here:
            raise RuntimeError("A pass cannot go on in a forked process: call iter(loader) there.")
        started = time.monotonic()
        while not self._has_ended(job, _WAKE_MILLISECONDS):
            if timeout and time.monotonic() - started > timeout:
                raise RuntimeError(f"DataLoader timed out after {timeout} seconds")

    def abandon(self, job: Job) -> None:
        """Returns at once, even if a thread is stuck on one of the job's files."""
        if self.are_here:
            self._queue.core.hvd_cancel(self._queue.address, job.request.address)
            self._has_ended(job, 0)

    def _has_ended(self, job: Job, milliseconds: int) -> bool:
        """Lets go of the job if it has."""
        address = job.request.address
        if not self._queue.core.hvd_wait(self._queue.address, address, milliseconds):
            return False
        self._queue.jobs.pop(address, None)
        return True


def _stop(pid: int, queue: _Queue, threads: list[threading.Thread]) -> None:
    if os.getpid() != pid:
        return
    queue.core.hvd_stop(queue.address)
    deadline = time.monotonic() + _JOIN_SECONDS
    for thread in threads:
        if thread is not threading.current_thread():
            thread.join(max(deadline - time.monotonic(), 0))
