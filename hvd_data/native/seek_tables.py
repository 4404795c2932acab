"""The memory in which the core keeps its JPEG seek tables (see src/codecs/jpeg_seek.h)."""

import functools
import os

from hvd_data.native import core
from hvd_data.runtime.resources import usable_memory
from hvd_data.runtime.shared_memory import SharedMemory

_LAYOUT = 1
_SHARE_OF_MEMORY = 32
_MOST_BYTES = 4 << 30


@functools.cache
def seek_table_memory() -> SharedMemory | None:
    """One for all of a user's processes on this host. It is taken only as it fills."""
    size = min(usable_memory() // _SHARE_OF_MEMORY, _MOST_BYTES) // 4096 * 4096
    try:
        memory = SharedMemory(f"hvd-data-seek-{_LAYOUT}-{os.geteuid()}-{size}", size)
    except OSError:  # then every read goes through the whole file
        return None
    core.library().hvd_keep_seek_tables_in(memory.descriptor, size)
    return memory
