"""Any other file system of fsspec. It hides a reply's headers, so each read also asks for them."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import fsspec

from hvd_data.storage.stores.clients.base import (
    UNSHARED,
    Options,
    Page,
    Reply,
    children_of,
    off_the_loop,
)
from hvd_data.storage.stores.clients.replies import ranges_ignored
from hvd_data.storage.stores.contract import Info, cut, version_of

_VERSION_FIELDS = ("ETag", "etag", "generation", "blob_id", "mtime", "last_modified", "created")


class FsspecClient:
    def __init__(self, options: Options, scheme: str) -> None:
        self._files = fsspec.filesystem(scheme, **{**options, **UNSHARED})

    async def stat(self, address: str) -> Info:
        if (info := _info(await self._call("info", address))) is None:
            raise FileNotFoundError(address)
        return info

    async def read(self, address: str, edges: list[int]) -> Reply:
        start, stop = (edges[0], edges[-1]) if edges else (None, None)
        data = await self._call("cat_file", address, start=start, end=stop)
        if edges and len(data) > edges[-1] - edges[0]:
            raise ranges_ignored()
        info = await self.stat(address)
        if len(data) < min(stop or info.size, info.size) - (start or 0):
            raise ConnectionError(f"the reply ended after {len(data):,} bytes")
        return cut(data, edges) if edges else [data], info

    async def page(self, address: str, deep: bool, token: str | None) -> Page:
        if deep:
            entries = (await self._call("find", address, withdirs=True, detail=True)).values()
        else:
            entries = await self._call("ls", address, detail=True)
        prefix = fsspec.core.strip_protocol(address).strip("/") + "/"
        return children_of(prefix, ((e["name"].lstrip("/"), _info(e)) for e in entries)), None

    async def put(self, path: str, address: str) -> None:
        await self._call("put_file", path, address)

    async def _call(self, method: str, *given: Any, **named: Any) -> Any:
        return await off_the_loop(partial(getattr(self._files, method), *given, **named))


def _info(details: Mapping[str, Any]) -> Info | None:
    tag = next(filter(None, map(details.get, _VERSION_FIELDS)), None)
    return None if details["type"] == "directory" else Info(int(details["size"]), version_of(tag))
