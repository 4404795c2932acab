"""What every client does. Its coroutines run on fsspec's event loop, and must not block it."""

import asyncio
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from hvd_data.storage.settings import patience
from hvd_data.storage.stores.contract import Children, Info

T = TypeVar("T")

Options = Mapping[str, Any]
Reply = tuple[list[bytes], Info]
Page = tuple[Children, str | None]  # and the token of the next one

CONNECTIONS = 128
# A shared file system would keep the environment's keys as they were when it was made.
UNSHARED = {"skip_instance_cache": True, "use_listings_cache": False}


class Client(Protocol):
    async def stat(self, address: str) -> Info: ...

    async def read(self, address: str, edges: list[int]) -> Reply:
        """Without edges, the whole file as one piece."""

    async def page(self, address: str, deep: bool, token: str | None) -> Page: ...

    async def put(self, path: str, address: str) -> None: ...


def longest_silence() -> float:
    """The seconds after which a connection that sends nothing is given up for a new one."""
    return min(15.0, patience() / 4)


def in_thread(work: Callable[[], T]) -> "Future[T]":
    """An executor's threads are joined at exit, so one that hangs would keep the process."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="hvd_data-store", daemon=True).start()
    return future


async def off_the_loop(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(in_thread(work))


def bucket_and_key(address: str) -> tuple[str, str]:
    bucket, _, key = address.partition("://")[2].partition("/")
    return bucket, key


def children_of(prefix: str, entries: Iterable[tuple[str, Info | None]]) -> Children:
    """From whole keys. A folder has no `Info`, or is a marker whose key ends in a slash."""
    found = Children([], [])
    for key, info in entries:
        if key.startswith(prefix) and (name := key[len(prefix) :]):
            if info is None or name.endswith("/"):
                found.folders.append(name.rstrip("/"))
            else:
                found.files.append((name, info))
    return found
