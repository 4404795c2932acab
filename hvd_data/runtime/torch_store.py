"""An all-gather over torch.distributed's key-value store.

A process group's collectives have no names, so a rank that came here alone would be matched
with the others' gradients. The store's keys are names, and waiting on them can time out.

The store outlives a restart of the job's workers, with whatever they left in it, and torchrun's
agents share no count of restarts. So rank 0 draws a new prefix for each exchange's keys, and each
other rank asks for it with a token that no old answer can hold.
"""

import functools
import itertools
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any

import torch.distributed as dist
from torch.distributed.rendezvous import rendezvous

from hvd_data.runtime.waiting import WaitUntil, poll

_PIECE_BYTES = 4 << 20  # TCPStore refuses values over 8 MB
_QUESTION = "hvd_data/question/{}"
_ANSWER = "hvd_data/answer/{}"


def exchange(payload: bytes, rank: int, size: int, wait_until: WaitUntil) -> list[bytes]:
    """The store is used from a thread, since any call to it blocks while its host is frozen."""
    outcome: Future[list[bytes]] = Future()
    given_up = threading.Event()

    def wait_unless_given_up(ready: Callable[[], bool]) -> None:
        poll(lambda: given_up.is_set() or ready())
        if given_up.is_set():
            raise CancelledError

    def run() -> None:
        try:
            outcome.set_result(_exchange(_job_store(), payload, rank, size, wait_unless_given_up))
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="hvd_data-store", daemon=True)
    thread.start()
    try:
        wait_until(outcome.done)
    finally:
        given_up.set()
        thread.join(1)
    return outcome.result()


def _exchange(store: Any, payload: bytes, rank: int, size: int, wait: WaitUntil) -> list[bytes]:
    prefix = f"hvd_data/{uuid.uuid4().hex}" if rank == 0 else _ask_for_prefix(store, rank, wait)
    starts = range(0, len(payload), _PIECE_BYTES)
    for piece, start in enumerate(starts):
        store.set(f"{prefix}/{rank}/{piece}", payload[start : start + _PIECE_BYTES])
    count_keys = [f"{prefix}/{sender}/pieces" for sender in range(size)]
    store.set(count_keys[rank], str(len(starts)))
    if rank == 0:
        _hand_out_prefix(store, prefix, count_keys, wait)
    wait(lambda: store.check(count_keys))
    piece_keys = [
        [f"{prefix}/{sender}/{piece}" for piece in range(int(store.get(key)))]
        for sender, key in enumerate(count_keys)
    ]
    payloads = [b"".join(store.get(key) for key in keys) for keys in piece_keys]

    # Rank 0 may host the store, so it leaves last, and tidies up.
    done_keys = [f"{prefix}/{reader}/done" for reader in range(size)]
    store.set(done_keys[rank], "1")
    if rank == 0:
        wait(lambda: store.check(done_keys))
        for key in itertools.chain(count_keys, done_keys, *piece_keys):
            store.delete_key(key)
    return payloads


def _ask_for_prefix(store: Any, rank: int, wait: WaitUntil) -> str:
    token, answer = uuid.uuid4().hex.encode(), _ANSWER.format(rank)
    store.set(_QUESTION.format(rank), token)
    wait(lambda: store.check([answer]) and store.get(answer).startswith(token))
    return str(store.get(answer).removeprefix(token).decode())


def _hand_out_prefix(store: Any, prefix: str, count_keys: list[str], wait: WaitUntil) -> None:
    """A question may be an old one, so a rank is answered until it has used the prefix."""
    absent = set(range(1, len(count_keys)))

    def all_have_come() -> bool:
        for rank in sorted(absent):
            # Read first: once a rank has come, its question may be the next exchange's.
            question = _QUESTION.format(rank)
            token = store.get(question) if store.check([question]) else None
            if store.check([count_keys[rank]]):
                absent.remove(rank)
            elif token is not None:
                store.set(_ANSWER.format(rank), token + prefix.encode())
        return not absent

    wait(all_have_come)


def _job_store() -> Any:
    if dist.is_initialized():
        return dist.distributed_c10d._get_default_store()
    return _torchrun_store()


@functools.cache
def _torchrun_store() -> Any:
    """Reach the store without starting a process group, which is the script's to start."""
    return next(rendezvous("env://"))[0]
