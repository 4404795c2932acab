"""Google Cloud Storage's JSON API, with the endpoint and the credentials that gcsfs finds.

gcsfs's own requests hide a reply's status and headers, and retry for a minute.
"""

import json
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import gcsfs.core
from yarl import URL

from hvd_data.storage.stores.clients.base import (
    UNSHARED,
    Options,
    Page,
    Reply,
    bucket_and_key,
    children_of,
    off_the_loop,
)
from hvd_data.storage.stores.clients.http import Http, Target
from hvd_data.storage.stores.contract import Info, version_of
from hvd_data.storage.stores.failures import Refused, no_bucket

_LISTED = "items(name,size,etag),prefixes,nextPageToken"


class GoogleClient:
    def __init__(self, options: Options) -> None:
        # The class that gcsfs registers opens a gRPC channel, which does not survive a fork.
        self._files = gcsfs.core.GCSFileSystem(**{**options, **UNSHARED})
        self._http = Http({"client_kwargs": options.get("session_kwargs")})

    async def stat(self, address: str) -> Info:
        return _info(await self._json(self._url(address, "storage")))

    async def read(self, address: str, edges: list[int]) -> Reply:
        target = await self._target(self._url(address, "download/storage"), alt="media")
        # Otherwise Google unpacks an object that it keeps compressed, and ignores the range.
        target.headers["Accept-Encoding"] = "gzip"
        pieces, info = await self._http.read(address, target, edges)
        return pieces, info if info.version else await self.stat(address)

    async def page(self, address: str, deep: bool, token: str | None) -> Page:
        bucket, key = bucket_and_key(address)
        prefix, url = key and f"{key}/", f"{self._files.base}b/{bucket}/o"
        try:
            reply = await self._json(
                url, prefix=prefix, delimiter="" if deep else "/", pageToken=token, fields=_LISTED
            )
        except Refused as error:
            raise no_bucket() if error.status == 404 else error from None
        folders = [(name, None) for name in reply.get("prefixes", ())]
        files = [(entry["name"], _info(entry)) for entry in reply.get("items", ())]
        return children_of(prefix, [*folders, *files]), reply.get("nextPageToken")

    async def put(self, path: str, address: str) -> None:
        await self._files._put_file(path, address)  # fsspec documents its coroutines by such names

    def _url(self, address: str, api: str) -> str:
        bucket, key = bucket_and_key(address)
        if not key:
            raise FileNotFoundError(address)
        endpoint = self._files.base.removesuffix("/storage/v1/")
        return f"{endpoint}/{api}/v1/b/{bucket}/o/{quote(key, safe='')}"

    async def _target(self, url: str, **query: str | None) -> Target:
        files, headers = self._files, dict[str, str]()
        if payer := files.requester_pays:
            query["userProject"] = payer if isinstance(payer, str) else files.project
        credentials = files.credentials.credentials
        if credentials is not None and credentials.valid:
            credentials.apply(headers)
        elif credentials is not None:  # a new token takes a request, which would block the loop
            await off_the_loop(partial(files.credentials.apply, headers))
        text = urlencode({name: value for name, value in query.items() if value}, quote_via=quote)
        return Target(URL(f"{url}?{text}", encoded=True), headers)

    async def _json(self, url: str, **query: str | None) -> Any:
        async with self._http.reply(await self._target(url, **query), {}) as reply:
            return json.loads(await reply.read())


def _info(entry: dict[str, Any]) -> Info:
    return Info(int(entry["size"]), version_of(entry.get("etag")))
