"""Azure's blobs, through the client that adlfs sets up."""

import os
from typing import Any

import adlfs

from hvd_data.storage.stores.clients.base import (
    UNSHARED,
    Options,
    Page,
    Reply,
    bucket_and_key,
    children_of,
    longest_silence,
)
from hvd_data.storage.stores.clients.replies import check_size, without_encoding
from hvd_data.storage.stores.contract import Info, cut, version_of
from hvd_data.storage.stores.failures import status_of


class AzureClient:
    def __init__(self, options: Options) -> None:
        self._files = adlfs.AzureBlobFileSystem(**{**options, **UNSHARED})
        # Azure's own first retry would come after 15 s.
        self._once = {
            "retry_total": 0,
            "connection_timeout": options.get("connection_timeout") or longest_silence(),
            "read_timeout": options.get("read_timeout") or longest_silence(),
        }

    async def stat(self, address: str) -> Info:
        if (info := _info(await self._blob(address).get_blob_properties(**self._once))) is None:
            raise FileNotFoundError(address)
        return info

    async def read(self, address: str, edges: list[int]) -> Reply:
        span = (edges[0], edges[-1] - edges[0]) if edges else ()
        try:
            reply = await self._blob(address).download_blob(*span, decompress=False, **self._once)
        except Exception as error:
            if status_of(error) != 416:  # the blob ends before the range
                raise
            return cut(b"", edges), await self.stat(address)
        check_size(reply.size)
        data, found = await reply.readall(), reply.properties
        info = Info(int(found.content_range.rpartition("/")[2]), version_of(found.etag))
        if edges:
            return cut(data, edges), info
        return [without_encoding(data, found.content_settings.content_encoding)], info

    async def page(self, address: str, deep: bool, token: str | None) -> Page:
        container, key = self._container_and_key(address)
        prefix, listing = key and f"{key}/", container.list_blobs if deep else container.walk_blobs
        pages = listing(prefix or None, include=["metadata"], **self._once).by_page(token)
        entries = [(entry.name, _info(entry)) async for entry in await anext(pages)]
        return children_of(prefix, entries), pages.continuation_token

    async def put(self, path: str, address: str) -> None:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            await self._blob(address).upload_blob(file, length=size, overwrite=True, retry_total=0)

    def _container_and_key(self, address: str) -> tuple[Any, str]:
        host, key = bucket_and_key(address)
        return self._files.service_client.get_container_client(host.partition("@")[0]), key

    def _blob(self, address: str) -> Any:
        container, key = self._container_and_key(address)
        if not key:
            raise FileNotFoundError(address)
        return container.get_blob_client(key)


def _info(blob: Any) -> Info | None:
    """None for a prefix, and for the empty blob by which Data Lake or adlfs marks a folder."""
    marks = {name.lower(): value for name, value in (blob.get("metadata") or {}).items()}
    if blob.get("size") is None or "true" in (marks.get("hdi_isfolder"), marks.get("is_directory")):
        return None
    return Info(blob.size, version_of(blob.etag))
