"""An all-gather over torch.distributed's key-value store.

A process group's collectives have no names, so a rank that came here alone would be matched
with the others' gradients. The store's keys are names, and waiting on them can time out.
"""

import functools
import itertools
import os
from collections.abc import Callable
from typing import Any

import torch.distributed as dist
from torch.distributed.rendezvous import rendezvous

_PIECE_BYTES = 4 << 20  # TCPStore refuses values over 8 MB
_rounds = itertools.count()


def exchange(
    payload: bytes, rank: int, size: int, wait_until: Callable[[Callable[[], bool]], None]
) -> list[bytes]:
    store = _job_store()
    prefix = f"hvd_data/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}/{next(_rounds)}"
    starts = range(0, len(payload), _PIECE_BYTES)
    for piece, start in enumerate(starts):
        store.set(f"{prefix}/{rank}/{piece}", payload[start : start + _PIECE_BYTES])
    count_keys = [f"{prefix}/{sender}/pieces" for sender in range(size)]
    store.set(count_keys[rank], str(len(starts)))
    wait_until(lambda: store.check(count_keys))
    piece_keys = [
        [f"{prefix}/{sender}/{piece}" for piece in range(int(store.get(key)))]
        for sender, key in enumerate(count_keys)
    ]
    payloads = [b"".join(store.get(key) for key in keys) for keys in piece_keys]

    # Rank 0 may host the store, so it leaves last, and tidies up.
    done_keys = [f"{prefix}/{reader}/done" for reader in range(size)]
    store.set(done_keys[rank], "1")
    if rank == 0:
        wait_until(lambda: store.check(done_keys))
        for key in itertools.chain(count_keys, done_keys, *piece_keys):
            store.delete_key(key)
    return payloads


def _job_store() -> Any:
    if dist.is_initialized():
        return dist.distributed_c10d._get_default_store()
    return _torchrun_store()


@functools.cache
def _torchrun_store() -> Any:
    """Reach the store without starting a process group, which is the script's to start."""
    return next(rendezvous("env://"))[0]
