"""Telling a fault of the machine from a bad sample, and naming its cure."""

import errno
import os
import traceback
from collections.abc import Iterator
from multiprocessing import resource_sharer

from hvd_data.runtime.resources import descriptor_limit, shm_free_bytes
from hvd_data.storage.errors import StorageError

# By their text, since an error loses its errno on the way out of a worker.
_NO_DESCRIPTORS = (os.strerror(errno.EMFILE), "items of ancdata")
_NO_SHARED_MEMORY = ("Bus error", "unable to write to file </torch_", "allocate shared memory")
_MOUNT_IS_DOWN = tuple(f"{os.strerror(code)}: '" for code in (errno.ENOTCONN, errno.EHOSTDOWN))
_DEAD_WORKER = "DataLoader worker (pid"


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def is_out_of_memory(error: BaseException) -> bool:
    return any(
        isinstance(cause, MemoryError) or "can't allocate memory" in str(cause)
        for cause in causes(error)
    )


def blames_the_machine(error: BaseException) -> bool:
    """Such an error would strike any sample, so no sample is counted as bad for it."""
    is_outage = any(isinstance(cause, StorageError) for cause in causes(error))
    return is_outage or is_out_of_memory(error) or machine_advice(error) is not None


def machine_advice(error: BaseException) -> str | None:
    text = "\n".join(map(str, causes(error)))
    no_descriptors = (
        f"ran out of file descriptors (the limit is {descriptor_limit()}). Raise the limit with "
        "`ulimit -n 65536`, or lower num_workers or prefetch_factor."
    )
    if any(sign in text for sign in _NO_DESCRIPTORS):
        return f"The process {no_descriptors}"
    if any(sign in text for sign in _MOUNT_IS_DOWN):
        return "A mounted folder has stopped answering. Mount it again, and resume the job."
    free = shm_free_bytes()
    no_space = os.strerror(errno.ENOSPC) in text and free is not None and free < 1 << 20
    if no_space or any(sign in text for sign in _NO_SHARED_MEMORY):
        return (
            "The shared memory in /dev/shm, through which workers hand over batches, is full. "
            "Enlarge it (`docker run --shm-size=8g`), or lower num_workers, prefetch_factor or "
            "the batch size; num_workers=0 needs none."
        )
    if _DEAD_WORKER in text:
        return (
            "A worker process died. If it was killed, the host probably ran out of memory: lower "
            "num_workers or prefetch_factor. To see a crash in this process, pass num_workers=0."
        )
    # The worker's own error stays in a thread of its own: this side sees only a closed socket.
    frames = traceback.walk_tb(error.__traceback__)
    if any(frame.f_code.co_filename == resource_sharer.__file__ for frame, _ in frames):
        return f"A worker process died while it handed over a batch, or it {no_descriptors}"
    return None
