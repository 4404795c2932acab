"""Messages between a rank and its courier: a small tuple, and buffers that go as they are.

Large buffers go through shared memory, which costs one copy. The socket would cost two, and the
clearing of fresh pages on both sides.
"""

import itertools
import pickle
import socket
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hvd_data.native.blocks import MOST_BLOCKS, SMALLEST_BLOCK, BlockPool, leased_from_sender

Buffer = NDArray[np.uint8]
Message = tuple[tuple[Any, ...], Sequence[Any]]

_ALIGNMENT = 64
_SPARE_BLOCKS = 8


def send(
    to: socket.socket,
    words: tuple[Any, ...],
    buffers: Sequence[Any] = (),
    pool: BlockPool | None = None,
) -> None:
    sizes = [memoryview(buffer).nbytes for buffer in buffers]
    header, starts = pickle.dumps((words, sizes)), _starts(sizes)
    length = len(header).to_bytes(8, "little")
    # The receiver holds a descriptor for each block, and a script may keep all its batches.
    if pool is None or starts[-1] < SMALLEST_BLOCK or pool.lent_count >= MOST_BLOCKS:
        for part in (length + header, *buffers):
            to.sendall(part)
        return
    block = pool.lend(starts[-1], is_shared=True)
    pool.trim(_SPARE_BLOCKS)
    for buffer, start, size in zip(buffers, starts, sizes, strict=False):
        block.memory[start : start + size] = buffer
    socket.send_fds(to, [length], [block.descriptor])
    to.sendall(header)


def receive(source: socket.socket) -> tuple[tuple[Any, ...], list[Buffer]]:
    """Raises `OSError` once the other side has gone."""
    length, descriptors, flags, _ = socket.recv_fds(source, 8, 1)
    if flags & socket.MSG_CTRUNC:
        raise OSError("no descriptor is left for a shared block")
    block = leased_from_sender(descriptors[0]) if descriptors else None
    length += _read(source, 8 - len(length)).tobytes()
    words, sizes = pickle.loads(_read(source, int.from_bytes(length, "little")).data)
    if block is None:
        return words, [_read(source, size) for size in sizes]
    return words, [block[start:][:size] for start, size in zip(_starts(sizes), sizes, strict=False)]


def _starts(sizes: Sequence[int]) -> list[int]:
    """Of each buffer in a block, and then the block's end."""
    return [0, *itertools.accumulate(size + -size % _ALIGNMENT for size in sizes)]


def _read(source: socket.socket, size: int) -> Buffer:
    buffer, filled = np.empty(size, np.uint8), 0
    while filled < size:
        # In one call, since each further one would wait for the training loop to yield the GIL.
        if not (count := source.recv_into(buffer[filled:].data, 0, socket.MSG_WAITALL)):
            raise ConnectionResetError
        filled += count
    return buffer
