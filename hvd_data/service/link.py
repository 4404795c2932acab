"""A rank's end of the service. Only its first contact ever waits, and it never imports Ray."""

import atexit
import contextlib
import functools
import itertools
import os
import queue
import socket
import subprocess
import sys
import threading
import time
import uuid
import weakref
from concurrent.futures import Future
from pathlib import Path

from hvd_data.advice import advise
from hvd_data.runtime.launcher import is_first_rank
from hvd_data.service import wire
from hvd_data.service.access import ServiceError, require_ray, token_path

Reply = tuple[list[wire.Buffer], float]  # no buffers if the request was lost; when it came

_SECONDS_TO_CONNECT = 180
_SECONDS_TO_RETRY = 5
_SECONDS_BETWEEN_SIGNS = 1


class Offer:
    """A parcel that the workers hold for as long as this object lives."""

    def __init__(self, parcel: bytes) -> None:
        self.key, self.parcel = uuid.uuid4().hex, parcel


class _Courier:
    """One courier process, from its start to its end."""

    def __init__(self, address: str) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            environment = dict(os.environ)
            if "RAY_AUTH_TOKEN_PATH" in environment:
                environment["RAY_AUTH_TOKEN_PATH"] = str(token_path())
            self._process = subprocess.Popen(
                [sys.executable, "-m", "hvd_data.service.courier", address, str(theirs.fileno())],
                cwd=Path(__file__).parents[2],  # this very package, and no module of the user's
                env=environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is the rank's to answer
            )
        self.outbox: queue.SimpleQueue[wire.Message | None] = queue.SimpleQueue()
        self.offered: set[str] = set()
        self.workers: dict[str, tuple[int, int]] = {}  # by parcel: how many, and their slots
        self.refusals: dict[str, str] = {}
        self.unanswered: dict[int, Future[Reply]] = {}
        self.hosts: list[int] | None = None  # the workers of each, as it connected
        self.failure = "its process ended"
        self.ended_at: float | None = None
        self.has_tried = threading.Event()
        for work in (self._write, self._read):
            threading.Thread(target=work, name="hvd_data-service", daemon=True).start()

    def close(self) -> None:
        # Closing would not do, since forked workers have the socket too.
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def _write(self) -> None:
        with contextlib.suppress(OSError):
            while (message := self.outbox.get()) is not None:
                wire.send(self.socket, *message)
        self.socket.close()

    def _read(self) -> None:
        try:
            with contextlib.suppress(OSError):
                while True:
                    self._take(*wire.receive(self.socket))
        finally:
            self.workers, self.ended_at = {}, time.monotonic()
            self.has_tried.set()
            self.outbox.put(None)
            while self.unanswered:
                self.unanswered.popitem()[1].set_result(([], self.ended_at))
            self._process.kill()
            self._process.wait()

    def _take(self, words: tuple[object, ...], buffers: list[wire.Buffer]) -> None:
        match words:
            case "answer", int(number):
                self.unanswered.pop(number).set_result((buffers, time.monotonic()))
            case "workers", dict(workers):
                self.workers = workers
            case "refusal", str(key), str(message):
                self.refusals[key] = message
            case "connected", list(hosts):
                self.hosts = hosts
                self.has_tried.set()
            case "failure", str(message):
                self.failure = message


class Link:
    """It raises if the service was never reached. One that is lost later is sought again."""

    def __init__(self, address: str) -> None:
        require_ray()
        self.address, self._numbers, self._signed_at = address, itertools.count(), 0.0
        self._courier, self._pid = _Courier(address), os.getpid()
        try:
            if not self._courier.has_tried.wait(_SECONDS_TO_CONNECT):
                self._courier.failure = f"it was silent for {_SECONDS_TO_CONNECT} seconds"
            if self._courier.hosts is None:
                raise ServiceError(f"The service cannot be used: {self._courier.failure}")
        except BaseException:
            self.close()
            raise
        self.hosts = self._courier.hosts
        atexit.register(self.close)

    def close(self) -> None:
        if os.getpid() == self._pid:
            self._courier.close()

    def attend(self, offer: Offer, job_size: int) -> None:
        """Before each step that could use the service."""
        courier, now = self._courier, time.monotonic()
        if courier.ended_at is not None and now - courier.ended_at > _SECONDS_TO_RETRY:
            if courier.hosts is not None and is_first_rank():
                advise(f"The service at {self.address} is gone. The job goes on, and looks for it.")
            courier = self._courier = _Courier(self.address)
        if offer.key in courier.refusals:
            raise ServiceError(courier.refusals[offer.key])
        if offer.key not in courier.offered:
            courier.offered.add(offer.key)
            courier.outbox.put((("offer", offer.key), [offer.parcel]))
            weakref.finalize(offer, courier.outbox.put, (("withdraw", offer.key), ()))
        if now - self._signed_at > _SECONDS_BETWEEN_SIGNS:
            self._signed_at = now
            courier.outbox.put((("wanted", job_size), ()))

    def workers(self, offer: Offer) -> int:
        """That hold the parcel, and answer in time."""
        return self._courier.workers.get(offer.key, (0, 0))[0]

    def slots(self, offer: Offer) -> int:
        """How many requests they can have at once."""
        return self._courier.workers.get(offer.key, (0, 0))[1]

    def free_slots(self, offer: Offer) -> int:
        return max(self.slots(offer) - len(self._courier.unanswered), 0)

    def request(self, offer: Offer, content: bytes) -> Future[Reply]:
        """The answer may never come."""
        courier, number = self._courier, next(self._numbers)
        answer = courier.unanswered[number] = Future()
        courier.outbox.put((("request", number, offer.key), [content]))
        return answer


def link_to(address: str) -> Link:
    """All loaders of a process share one, and so its workers."""
    return _link_of(os.getpid(), address)


@functools.cache
def _link_of(pid: int, address: str) -> Link:
    return Link(address)
