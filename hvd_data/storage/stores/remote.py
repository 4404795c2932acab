"""A store's client made dependable: one for each process, retried, and discreet about secrets."""

import os
import random
import re
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import fsspec

from hvd_data.storage.addresses import is_web, login_of, shown
from hvd_data.storage.errors import AccessDenied, Outage, StorageError
from hvd_data.storage.settings import patience
from hvd_data.storage.stores.client import Client
from hvd_data.storage.stores.contract import Children, Info, Range
from hvd_data.storage.stores.redaction import redacted
from hvd_data.storage.stores.replies import Unfit, status_of
from hvd_data.storage.stores.s3 import S3Client
from hvd_data.storage.stores.web import WebClient

T = TypeVar("T")

_CLIENTS = {"s3": S3Client, "s3a": S3Client, "http": WebClient, "https": WebClient}
_EXTRAS = {"s3a": "s3", "https": "http", "gcs": "gs", "abfs": "az"}
_SETTING = re.compile(r"^(AWS|AZURE|GOOGLE|GCS|HF|FSSPEC|HVD_DATA_STORAGE)_|_proxy$", re.IGNORECASE)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0
_PATIENCE_AT_FIRST = 10.0  # a store that has never answered is more likely mistyped than down
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_LASTING_ERRORS = ("ParamValidation", "InvalidURL", "ProfileNotFound", "Certificate", "TooManyRed")

_stores: "weakref.WeakSet[RemoteStore]" = weakref.WeakSet()
# Closing a parent's client would take its sockets out of the event queue that both share.
_inherited: list[object] = []
_recent: deque[tuple[object, Client]] = deque(maxlen=8)


class RemoteStore:
    def __init__(self, scheme: str, options: Mapping[str, Any], has_answered: bool = False) -> None:
        self._scheme, self._options, self._has_answered = scheme, options, has_answered
        self._client: Client | None = None
        self._lock = threading.Lock()
        self._jitter = random.SystemRandom()  # the global generator belongs to the samples
        _require_client(scheme)
        _stores.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteStore, (self._scheme, self._options, self._has_answered)

    def stat(self, address: str) -> Info:
        return self._request(address, lambda client: client.stat(address))

    def read(self, address: str, span: Range | None = None) -> tuple[bytes, Info]:
        (data,), info = self.read_pieces(address, list(span or ()))
        return data, info

    def read_pieces(self, address: str, edges: list[int]) -> tuple[list[bytes], Info]:
        def whole_reply(client: Client) -> tuple[list[bytes], Info]:
            pieces, info = client.read(address, edges)
            start, stop = (edges[0], edges[-1]) if edges else (0, info.size)
            if (length := sum(map(len, pieces))) < min(stop, info.size) - start:
                raise ConnectionError(f"the reply ended after {length:,} bytes")
            return pieces, info

        return self._request(address, whole_reply)

    def children(self, address: str, deep: bool = False) -> Children:
        found = Children([], [])
        token = None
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
            if not token:
                return found

    def put(self, path: str, address: str) -> None:
        self._request(address, lambda client: client.put(path, address))

    def _request(self, address: str, attempt: Callable[[Client], T]) -> T:
        """Errors are raised outside `except`, so that none carries the client's own along."""
        if login_of(address) and not is_web(address):
            raise ValueError(f"{shown(address)}: give the keys in storage_options, not in the URL")
        started, pause = time.monotonic(), _FIRST_PAUSE
        while True:
            client = self._own_client(address)
            try:
                answer = attempt(client)
                self._has_answered = True
                return answer
            except MemoryError:
                raise
            except Exception as error:
                cause = self._described(error, address)
                verdict = _lasting(error, shown(address), cause)
                self._has_answered |= status_of(error) is not None
            if verdict is not None:
                raise verdict
            waited = time.monotonic() - started
            limit = patience() if self._has_answered else min(patience(), _PATIENCE_AT_FIRST)
            if waited >= limit:
                raise Outage(
                    f"{shown(address)} could not be reached for {waited:.0f} s: {cause}. Check the "
                    "address, the endpoint and the network, or raise HVD_DATA_STORAGE_TIMEOUT to "
                    "sit out longer outages"
                )
            time.sleep(min(self._jitter.uniform(pause, 2 * pause), limit - waited))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _own_client(self, address: str) -> Client:
        with self._lock:
            if self._client is not None:
                return self._client
            try:
                self._client = _shared_client(self._scheme, self._options)
                return self._client
            except Exception as error:
                cause = self._described(error, address)
        raise StorageError(f"no client for {shown(address)}: {cause}. Check storage_options")

    def _described(self, error: Exception, address: str) -> str:
        text = str(error).rstrip(".") or "no answer in time"
        return redacted(f"{type(error).__name__}: {text}", address, self._options)[:500]

    def _leave_to_parent(self) -> None:
        _inherited.append(self._client)
        self._client, self._lock = None, threading.Lock()


def _shared_client(scheme: str, options: Mapping[str, Any]) -> Client:
    """Making one takes a quarter of a second, which a concatenation would pay for each part."""
    variables = {name: value for name, value in os.environ.items() if _SETTING.search(name)}
    settings = scheme, options, variables
    for known, client in list(_recent):
        if known == settings:
            return client
    client = _CLIENTS.get(scheme, Client)(scheme, options)
    _recent.append((settings, client))
    return client


def _lasting(error: Exception, address: str, cause: str) -> OSError | None:
    """What to raise, or None if the fault may pass."""
    status, kind = status_of(error), type(error).__name__
    if isinstance(error, Unfit):
        return StorageError(f"{address} {error}")
    if "NoSuchBucket" in cause:
        return StorageError(f"{address} is in a bucket that does not exist; check its name")
    if isinstance(error, FileNotFoundError) or status in (404, 410):
        return FileNotFoundError(f"{address} does not exist")
    if isinstance(error, PermissionError) or status in (401, 403) or "NoCredentials" in kind:
        return AccessDenied(
            f"access to {address} was denied: {cause}. Check the keys in storage_options or the "
            "environment, and what they may read; a public bucket needs {'anon': True}"
        )
    if status in _PASSING_STATUSES or "RequestTimeout" in cause:
        return None
    refused = status is not None and 300 <= status < 500
    if refused or isinstance(error, TypeError) or any(name in kind for name in _LASTING_ERRORS):
        return StorageError(f"cannot use {address}: {cause}. Check it, and storage_options")
    return None


def _require_client(scheme: str) -> None:
    """Imports it now: a fork could catch a fetching thread halfway through that."""
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        extra = _EXTRAS.get(scheme, scheme)
        known = extra in ("s3", "gs", "az", "http")
        cure = f"pip install 'hvd_data[{extra}]'" if known else str(error)
        raise ImportError(f"{scheme}:// needs a client that is not installed: {cure}") from None
    except ValueError:
        raise ValueError(
            f"{scheme}:// is no known kind of store; use s3://, gs://, az://, http:// or https://"
        ) from None


def _after_fork() -> None:
    _inherited.extend(_recent)
    _recent.clear()
    for store in list(_stores):
        store._leave_to_parent()


os.register_at_fork(after_in_child=_after_fork)
