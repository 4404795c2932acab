"""Large blocks of memory that are used again, also across processes. Needs no torch.

Reusing memory saves a page fault for every thousand floats, which costs as much as decoding.
"""

import contextlib
import mmap
import os
import weakref

import numpy as np
from numpy.typing import NDArray

from hvd_data.runtime.shared_memory import create_file

SMALLEST_BLOCK = 1 << 17  # malloc reuses smaller ones itself
MOST_BLOCKS = 128  # older ones are forgotten, and go with their last user
_MOST_SLACK = 4  # how many times its size a block may be, where pictures differ in size
_FREE, _LENT, _KEPT = 0, 1, 2  # a block's last byte, which another process can set too

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork)


class Block:
    def __init__(self, size: int, is_shared: bool) -> None:
        self.size, self.is_shared = size, is_shared
        if is_shared:
            self.descriptor = create_file("hvd-data-batch", size + 1)
            weakref.finalize(self, os.close, self.descriptor)
            os.posix_fallocate(self.descriptor, 0, size + 1)  # an error now, and no SIGBUS later
            self.memory = mmap.mmap(self.descriptor, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE)
        else:
            self.memory = mmap.mmap(-1, size + 1, flags=mmap.MAP_PRIVATE)
            with contextlib.suppress(OSError):
                self.memory.madvise(mmap.MADV_HUGEPAGE)

    @property
    def is_free(self) -> bool:
        return self.memory[-1] == _FREE


class BlockPool:
    """A block is used again only when nothing, in any process, refers to its bytes."""

    def __init__(self) -> None:
        self._blocks: list[Block] = []  # the latest last

    @property
    def lent_count(self) -> int:
        return sum(block.memory[-1] == _LENT for block in self._blocks)

    def lend(self, size: int, is_shared: bool) -> Block:
        self._blocks = [block for block in self._blocks if block.memory[-1] != _KEPT]
        free = [block for block in self._blocks if block.is_free]
        alike = [block for block in free if block.is_shared == is_shared]
        fitting = [block for block in alike if size <= block.size <= _MOST_SLACK * size]
        if fitting:  # the smallest, and of those the latest
            self._blocks.remove(block := min(reversed(fitting), key=lambda block: block.size))
        else:
            if free:  # one goes, or blocks of ever new sizes would pile up
                self._blocks.remove(min(free, key=lambda block: block.size))
            block = Block(size, is_shared)
        block.memory[-1] = _LENT
        self._blocks = [*self._blocks[1 - MOST_BLOCKS :], block]
        return block

    def trim(self, most_spare: int) -> None:
        """Give up the free blocks beyond these, the oldest first."""
        for block in [block for block in self._blocks if block.is_free][:-most_spare]:
            self._blocks.remove(block)

    def keep_latest(self, count: int) -> None:
        """Give up all other blocks. Those in use go with their last user."""
        del self._blocks[:-count]


def leased(memory: mmap.mmap, forks: int | None = None) -> NDArray[np.uint8]:
    """The block is free again once this array and all its slices have gone."""
    lease = np.frombuffer(memory, np.uint8, len(memory) - 1)
    weakref.finalize(lease, _give_back, memory, forks).atexit = False
    return lease


def leased_from_sender(descriptor: int) -> NDArray[np.uint8]:
    """Another process's shared block. The descriptor is closed."""
    try:
        return leased(mmap.mmap(descriptor, 0), _forks)
    finally:
        os.close(descriptor)


def _give_back(memory: mmap.mmap, forks: int | None) -> None:
    # After a fork, another process has a shared block's batch too, so it is never written again.
    memory[-1] = _FREE if forks in (None, _forks) else _KEPT
