"""A store's client made dependable: one for each process, timed, retried, and discreet."""

import asyncio
import os
import random
import re
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

import fsspec
import fsspec.asyn

from hvd_data.storage.addresses import is_web, login_of, shown
from hvd_data.storage.errors import Outage, StorageError
from hvd_data.storage.settings import patience
from hvd_data.storage.stores.clients.any_fsspec import FsspecClient
from hvd_data.storage.stores.clients.base import Client, Options, in_thread
from hvd_data.storage.stores.contract import Children, Info, Range
from hvd_data.storage.stores.failures import asked_pause, lasting, status_of
from hvd_data.storage.stores.redaction import redacted

T = TypeVar("T")

# By the scheme, which is also the name of the extra.
_CLIENTS = {
    "s3": "s3.S3Client",
    "gs": "google.GoogleClient",
    "az": "azure.AzureClient",
    "hf": "hub.HubClient",
    "http": "web.WebClient",
}
_SETTING = re.compile(
    r"^(AWS|AZURE|GOOGLE|GCS|STORAGE|HF|FSSPEC|SSL|HVD_DATA_STORAGE)_|_proxy$|^NETRC$", re.I
)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0
_PATIENCE_AT_FIRST = 10.0  # a store that has never answered is more likely mistyped than down
_PATIENCE_WHEN_ASKED = 330.0  # rate limits are counted over up to five minutes
_BYTES_IN_ONE_WAIT = 8 << 20  # a larger transfer gets the patience once for each of these

_stores: "weakref.WeakSet[RemoteStore]" = weakref.WeakSet()
# Closing a parent's client would take its sockets out of the event queue that both share.
_inherited: list[object] = []
_recent: deque[tuple[object, "Future[Client]"]] = deque(maxlen=8)


class RemoteStore:
    _client: Client | None
    _lock: "threading.RLock"

    def __init__(self, scheme: str, options: Options) -> None:
        self._scheme, self._options, self._has_answered = scheme, options, False
        self._start_in_this_process()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_client": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_in_this_process()

    def stat(self, address: str) -> Info:
        return self._request(address, lambda client: client.stat(address))

    def read(self, address: str, span: Range | None = None) -> tuple[bytes, Info]:
        (data,), info = self.read_pieces(address, list(span or ()))
        return data, info

    def read_pieces(self, address: str, edges: list[int]) -> tuple[list[bytes], Info]:
        size = edges[-1] - edges[0] if edges else 0
        return self._request(address, lambda client: client.read(address, edges), size)

    def children(self, address: str, deep: bool = False) -> Children:
        found, token = Children([], []), None
        while True:
            try:
                page, token = self._request(
                    address,
                    lambda client: client.page(address, deep, token),  # noqa: B023
                )
            except FileNotFoundError:
                if token:
                    raise
                return found
            found.folders.extend(page.folders)
            found.files.extend(page.files)
            if not token:  # a folder may come twice, as a prefix and as a marker
                return Children(list(dict.fromkeys(found.folders)), found.files)

    def put(self, path: str, address: str) -> None:
        self._request(address, lambda client: client.put(path, address), os.path.getsize(path))

    def _request(
        self, address: str, attempt: Callable[[Client], Coroutine[Any, Any, T]], size: int = 0
    ) -> T:
        """Errors are raised outside `except`, so that none carries the client's own along."""
        if not is_web(address) and login_of(address):
            raise ValueError(f"{shown(address)}: give the keys in storage_options, not in the URL")
        client = self._client or self._new_client(address)
        started, pause, seconds = time.monotonic(), _FIRST_PAUSE, patience()
        while True:
            future = asyncio.run_coroutine_threadsafe(attempt(client), fsspec.asyn.get_loop())
            try:
                answer = future.result(seconds * max(size / _BYTES_IN_ONE_WAIT, 1))
                self._has_answered = True
                return answer
            except MemoryError:
                raise
            except Exception as error:
                cause, asked = self._described(error, address), asked_pause(error)
                verdict = lasting(error, self._scheme, shown(address), cause)
                self._has_answered |= status_of(error) is not None
            finally:
                future.cancel()
            if verdict is not None:
                raise verdict
            waited = time.monotonic() - started
            limit = patience(_PATIENCE_WHEN_ASKED) if asked > 0 else patience()
            left = (limit if self._has_answered else min(limit, _PATIENCE_AT_FIRST)) - waited
            if left <= 0 or asked > left:
                told = f", and it asks for a pause of {asked:.0f} s" if asked > 0 else ""
                raise Outage(
                    f"{shown(address)} could not be reached for {waited:.0f} s: {cause}{told}. "
                    "Check the address, the endpoint and the network, or raise "
                    "HVD_DATA_STORAGE_TIMEOUT to sit out longer outages"
                )
            # The global generator belongs to the samples.
            rest = min(max(asked, 0) + random.SystemRandom().uniform(pause, 2 * pause), left)
            time.sleep(rest)
            pause, seconds = min(2 * pause, _LONGEST_PAUSE), max(left - rest, patience() / 4)

    def _new_client(self, address: str) -> Client:
        """Finding the keys may take requests of its own, so it has a time limit too."""
        variables = {name: value for name, value in os.environ.items() if _SETTING.search(name)}
        settings = self._scheme, self._options, variables
        with self._lock:
            # Making one takes a quarter of a second, which each part of a concatenation would pay.
            made = next((future for known, future in list(_recent) if known == settings), None)
            if made is None or (made.done() and made.exception()):
                made = in_thread(partial(_client_class(self._scheme), self._options))
                _recent.appendleft((settings, made))
        try:
            self._client = client = made.result(max(patience(), _PATIENCE_AT_FIRST))
            return client
        except Exception as error:
            cause = self._described(error, address)
        raise StorageError(f"no client for {shown(address)}: {cause}. Check storage_options")

    def _described(self, error: Exception, address: str) -> str:
        text = " ".join(str(error).split()).rstrip(".") or "no answer in time"
        return redacted(f"{type(error).__name__}: {text}", address, self._options)[:500]

    def _start_in_this_process(self) -> None:
        _client_class(self._scheme)  # now: a fork could catch a fetching thread amid the import
        self._client = None
        self._lock = threading.RLock()
        _stores.add(self)


def _client_class(scheme: str) -> Callable[[Options], Client]:
    try:
        if scheme not in _CLIENTS:
            fsspec.get_filesystem_class(scheme)
            return partial(FsspecClient, scheme=scheme)
        module, name = _CLIENTS[scheme].split(".")
        found: type[Client] = getattr(import_module(f"{__package__}.clients.{module}"), name)
        return found
    except ImportError as error:
        cure = f"pip install 'hvd_data[{scheme}]'" if scheme in _CLIENTS else str(error)
        raise ImportError(f"{scheme}:// needs a client that is not installed: {cure}") from None
    except ValueError:
        raise ValueError(
            f"{scheme}:// is no known kind of store; use s3://, gs://, az://, hf:// or https://"
        ) from None


def _after_fork() -> None:
    _inherited.extend(_recent)
    _recent.clear()
    for store in list(_stores):
        _inherited.append(store._client)
        store._client, store._lock = None, threading.RLock()


os.register_at_fork(after_in_child=_after_fork)
