"""One attempt at a request, through fsspec."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

import fsspec
import fsspec.asyn

from hvd_data.storage.settings import patience
from hvd_data.storage.stores.contract import Children, Info, cut, version_of
from hvd_data.storage.stores.replies import (
    Page,
    Reply,
    length_of,
    ranges_ignored,
    span_of,
)

T = TypeVar("T")

_LONGEST_SILENCE = 15.0
_SLOWEST_BYTES_A_SECOND = 20_000
_VERSION_FIELDS = ("ETag", "etag", "generation", "blob_id", "mtime", "last_modified", "created")


class Client:
    """Any of fsspec's file systems, such as gcsfs and adlfs."""

    def __init__(self, scheme: str, options: Mapping[str, Any]) -> None:
        self._silence = min(_LONGEST_SILENCE, patience() / 4)
        # A shared instance would keep the environment's keys as they were when it was made.
        own = {"skip_instance_cache": True, "use_listings_cache": False}
        self._files = fsspec.filesystem(scheme, **{**self._completed(dict(options)), **own})

    def stat(self, address: str) -> Info:
        details = self._call("info", address)
        if details["type"] == "directory":
            raise FileNotFoundError(address)
        return _info(details)

    def read(self, address: str, edges: list[int]) -> Reply:
        """Without edges, the whole file as one piece."""
        span = span_of(edges)
        start, stop = span or (None, None)
        data = self._call("cat_file", address, start=start, end=stop, size=length_of(span))
        if span and len(data) > length_of(span):
            raise ranges_ignored()
        return cut(data, edges) if edges else [data], self.stat(address)

    def page(self, address: str, deep: bool, token: str | None) -> Page:
        if deep:
            entries = self._files.find(address, withdirs=True, detail=True).values()
        else:
            entries = self._files.ls(address, detail=True)
        prefix = fsspec.core.strip_protocol(address).strip("/") + "/"
        found = Children([], [])
        for entry in entries:
            path = entry["name"].lstrip("/")
            if path.startswith(prefix) and (name := path[len(prefix) :]):
                if entry["type"] == "directory" or name.endswith("/"):
                    found.folders.append(name.rstrip("/"))
                else:
                    found.files.append((name, _info(entry)))
        return found, None

    def put(self, path: str, address: str) -> None:
        self._files.put_file(path, address)

    def _completed(self, options: dict[str, Any]) -> dict[str, Any]:
        return options

    def _call(self, method: str, address: str, size: int = 0, **arguments: Any) -> Any:
        if not self._files.async_impl:
            return getattr(self._files, method)(address, **arguments)
        # fsspec documents the coroutines, which have an underscore before their names.
        return self._run(lambda: getattr(self._files, f"_{method}")(address, **arguments), size)

    def _run(self, request: Callable[[], Awaitable[T]], size: int = 0) -> T:
        """The limit also ends a reply that trickles in."""
        limit = 2 * self._silence + size / _SLOWEST_BYTES_A_SECOND

        async def limited() -> T:
            return await asyncio.wait_for(request(), limit)

        return asyncio.run_coroutine_threadsafe(limited(), self._files.loop).result()


def _info(details: Mapping[str, Any]) -> Info:
    tag = next(filter(None, map(details.get, _VERSION_FIELDS)), None)
    return Info(int(details["size"]), version_of(tag))
