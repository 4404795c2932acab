"""The process that is a Ray driver for one rank. It ends when the rank's socket closes."""

import contextlib
import logging
import os
import queue
import socket
import sys
import threading
import time
import uuid
from collections.abc import Callable
from functools import partial

from hvd_data.native.blocks import BlockPool
from hvd_data.service import wire
from hvd_data.service.access import AUTO, own_address_towards, token_environment
from hvd_data.service.keeper import hold_node
from hvd_data.service.shares import job_sizes, share_of

_TICK = 0.25  # seconds
_RECOUNT_SECONDS = 1.0
_NAMES_A_SECOND = 20_000  # that all ranks together ask of the head
_IDLE_SECONDS = 300  # after which a rank's workers go to other jobs


class _Courier:
    def __init__(self, rank: socket.socket) -> None:
        self._socket, self._name = rank, uuid.uuid4().hex
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._job_size, self._wanted_at = 1, -float("inf")

    def run(self, address: str) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            self._connect(address)
        except Exception as error:
            wire.send(self._socket, ("failure", str(error)))
            return
        threading.Thread(target=self._recount, daemon=True).start()
        while True:
            with contextlib.suppress(queue.Empty):
                self._events.get(timeout=_TICK)()
            if self._events.empty():
                self._crew.attend()

    def _connect(self, address: str) -> None:
        host = None
        if address != AUTO:
            host = own_address_towards(address)
            os.environ.update(token_environment(is_required=False))  # Ray reads it on import
            threading.Thread(target=_end_with, args=(hold_node(address),), daemon=True).start()
        import ray

        from hvd_data.service.crew import Crew

        ray.init(
            address,
            namespace="hvd_data",
            log_to_driver=False,
            logging_level=logging.ERROR,
            _node_ip_address=host,
        )
        tell = partial(wire.send, self._socket, pool=BlockPool())
        self._crew = Crew(self._name, tell, self._events.put)
        nodes = ray.nodes()  # type: ignore[no-untyped-call]
        cores = [int(node["Resources"].get("CPU", 0)) for node in nodes if node["Alive"]]
        wire.send(self._socket, ("connected", list(filter(None, cores))))

    def _listen(self) -> None:
        try:
            while True:
                self._take(*wire.receive(self._socket))
        finally:
            os._exit(0)  # Ray then ends this rank's workers, and frees what they made

    def _take(self, words: tuple[str, ...], buffers: list[wire.Buffer]) -> None:
        verb, *arguments = words
        if verb == "wanted":
            self._job_size, self._wanted_at = int(arguments[0]), time.monotonic()
        else:
            self._events.put(lambda: getattr(self._crew, verb)(*arguments, *buffers))

    def _recount(self) -> None:
        """On a thread of its own, since these calls wait for as long as the head is away."""
        import ray

        while True:
            names, sizes = [], {}
            with contextlib.suppress(ray.exceptions.RayError):
                count, size = 0, self._job_size
                if time.monotonic() - self._wanted_at < _IDLE_SECONDS:
                    names = ray.util.list_named_actors()
                    sizes = {**job_sizes(names), self._name: size}
                    count = share_of(self._name, int(ray.cluster_resources().get("CPU", 0)), sizes)
                self._events.put(partial(self._crew.resize, count, size))
            time.sleep(max(_RECOUNT_SECONDS, len(names) * len(sizes) / _NAMES_A_SECOND))


def _end_with(node: socket.socket) -> None:
    """Ray leaves a driver running without its node. The rank starts another courier."""
    try:
        node.recv(1)
    finally:
        os._exit(1)


if __name__ == "__main__":
    try:
        _Courier(socket.socket(fileno=int(sys.argv[2]))).run(sys.argv[1])
    finally:
        os._exit(1)  # Ray's own way out would wait for a head that may be gone
