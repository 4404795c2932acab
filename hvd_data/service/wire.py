"""Messages between a rank and its courier: a small tuple, and large buffers that go as they are."""

import pickle
import socket
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Buffer = NDArray[np.uint8]
Message = tuple[tuple[Any, ...], Sequence[Any]]


def send(to: socket.socket, words: tuple[Any, ...], buffers: Sequence[Any] = ()) -> None:
    header = pickle.dumps((words, [memoryview(buffer).nbytes for buffer in buffers]))
    to.sendall(len(header).to_bytes(8, "little") + header)
    for buffer in buffers:
        to.sendall(buffer)


def receive(source: socket.socket) -> tuple[tuple[Any, ...], list[Buffer]]:
    """Raises `OSError` once the other side has gone."""
    length = int.from_bytes(_read(source, 8).tobytes(), "little")
    words, sizes = pickle.loads(_read(source, length).data)
    return words, [_read(source, size) for size in sizes]


def _read(source: socket.socket, size: int) -> Buffer:
    buffer, filled = np.empty(size, np.uint8), 0
    while filled < size:
        # In one call, since each further one would wait for the training loop to yield the GIL.
        if not (count := source.recv_into(buffer[filled:].data, 0, socket.MSG_WAITALL)):
            raise ConnectionResetError
        filled += count
    return buffer
