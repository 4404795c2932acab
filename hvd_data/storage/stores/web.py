"""One attempt at a request to a web server.

It goes through the session that fsspec has set up, since its `cat_file` drops the reply's
headers. They tell whether the range was honoured, and which version was read.
"""

from typing import Any

from hvd_data.storage.addresses import split_query
from hvd_data.storage.stores.client import Client
from hvd_data.storage.stores.contract import Info, cut, version_of
from hvd_data.storage.stores.replies import (
    Page,
    Reply,
    Unfit,
    checked_size,
    length_of,
    range_header,
    read_pieces,
    span_of,
)


class WebClient(Client):
    def stat(self, address: str) -> Info:
        # A signed URL allows GET alone.
        return self._run(lambda: self._get(address, [0, 1], wants_body=False))[1]

    def read(self, address: str, edges: list[int]) -> Reply:
        return self._run(
            lambda: self._get(address, edges, wants_body=True), length_of(span_of(edges))
        )

    def page(self, address: str, deep: bool, token: str | None) -> Page:
        raise Unfit(
            "is on a web server, which lists nothing. Run `hvd-data index` where the files lie, "
            "and give the result as index="
        )

    def put(self, path: str, address: str) -> None:
        raise Unfit("is on a web server, which cannot be written to. Write a file, and upload it")

    def _completed(self, options: dict[str, Any]) -> dict[str, Any]:
        import aiohttp

        limits = aiohttp.ClientTimeout(sock_connect=self._silence, sock_read=self._silence)
        session = {"timeout": limits, "trust_env": True, "read_bufsize": 1 << 20}
        return {**options, "client_kwargs": {**session, **(options.get("client_kwargs") or {})}}

    async def _get(self, address: str, edges: list[int], wants_body: bool) -> Reply:
        import yarl

        arguments, span = dict(self._files.kwargs), span_of(edges)
        own = {"Accept-Encoding": "identity", **range_header(span)}
        arguments["headers"] = {**(arguments.get("headers") or {}), **own}
        # Quoting a query anew would break its signature.
        base, query = split_query(address)
        url = yarl.URL(f"{self._files.encode_url(base)}{query}", encoded=True)
        session = await self._files.set_session()
        async with session.get(url, **arguments) as reply:
            headers = reply.headers
            version = version_of(headers.get("ETag") or headers.get("Last-Modified"))
            if reply.status == 416:
                size = headers.get("Content-Range", "").rpartition("/")[2]
                return cut(b"", edges), Info(int(size or 0), version)
            reply.raise_for_status()
            if reply.status == 200 and not wants_body:
                return [], Info(reply.content_length or 0, version)
            size = checked_size(span, headers.get("Content-Range"), reply.content_length)
            pieces = await read_pieces(reply.content, edges)
            return pieces, Info(size if span else len(pieces[0]), version)
