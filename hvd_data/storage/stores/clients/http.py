"""Requests through aiohttp, which cost a fifth of what the clouds' own libraries take."""

import math
import re
import ssl
import time
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import aiohttp
from fsspec.implementations.http import HTTPFileSystem
from yarl import URL

from hvd_data.storage.stores.clients.base import (
    CONNECTIONS,
    UNSHARED,
    Options,
    Reply,
    longest_silence,
)
from hvd_data.storage.stores.clients.replies import info_of, range_header, read_reply
from hvd_data.storage.stores.contract import Info, cut
from hvd_data.storage.stores.failures import PASSING_STATUSES, Refused, Unfit

_MOST_REDIRECTS = 10
_MOST_SHORTCUTS = 50_000
_PRIVATE_HEADERS = ("authorization", "cookie")


@dataclass(frozen=True, repr=False)
class Target:
    """Where a file is asked for, and with what proof of who asks."""

    url: URL
    headers: dict[str, str] = field(default_factory=dict)
    auth: Any = None
    expiry: float = math.inf  # by `time.monotonic`

    def redirected(self, location: str) -> "Target":
        """The new URL is kept as it was sent: quoting it anew would break its signature."""
        url = self.url.join(URL(location.replace(" ", "%20"), encoded=location.isascii()))
        if url.origin() == self.url.origin():
            return Target(url, self.headers, self.auth)
        public = (name for name in self.headers if name.lower() not in _PRIVATE_HEADERS)
        return Target(url, {name: self.headers[name] for name in public})


class Http:
    """`options` are those of fsspec's `HTTPFileSystem`. `tls` is False to trust any server."""

    def __init__(self, options: Options, tls: ssl.SSLContext | bool = True) -> None:
        # aiohttp's own context was made on import, perhaps before SSL_CERT_FILE was set.
        self._tls = ssl.create_default_context() if tls is True else tls
        self._files = HTTPFileSystem(**{"get_client": self._session, **options, **UNSHARED})
        self._shortcuts: dict[str, Target] = {}
        self._proxy_for = lru_cache(1024)(_proxy_for)

    def quoted(self, address: str) -> str:
        return str(self._files.encode_url(address))

    async def stat(self, address: str, target: Target) -> Info:
        """By GET, which is all that a signed URL allows."""
        self._shortcuts.pop(address, None)
        async with self.reply(target, range_header([0, 1]), address) as reply:
            if reply.status == 206 and reply.content_length == 1:
                await reply.read()  # so that the connection can be used again
            info = info_of(reply.headers)
            return Info(0, info.version) if reply.status == 416 else info

    async def read(self, address: str, target: Target, edges: list[int]) -> Reply:
        """The end of a redirect is kept as a shortcut, if more ranges may follow."""
        async with self.reply(target, range_header(edges), address if edges else None) as reply:
            if reply.status != 416:
                return await read_reply(reply.headers, reply.content, edges)
        return cut(b"", edges), await self.stat(address, target)  # it ends before the range

    def keep_shortcut(self, address: str, target: Target) -> None:
        if len(self._shortcuts) >= _MOST_SHORTCUTS:
            del self._shortcuts[next(iter(self._shortcuts))]
        self._shortcuts[address] = target

    async def by_shortcut(
        self, address: str, edges: list[int], long_way: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        """A shortcut is a signed request that served this file before. It lasts until it fails."""
        target = self._shortcuts.get(address) if edges else None
        if target is not None and time.monotonic() < target.expiry:
            try:
                return await self.read(address, target, edges)
            except Exception as error:
                if isinstance(error, Refused) and error.status in PASSING_STATUSES:
                    raise
                self._shortcuts.pop(address, None)
        return await long_way()

    @asynccontextmanager
    async def reply(
        self, target: Target, headers: dict[str, str], shortcut_for: str | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The one that ends the redirects. Any failure but a range past the end is raised."""
        session = await self._files.set_session()
        for redirects in range(_MOST_REDIRECTS):
            url = target.url
            arguments: dict[str, Any] = {"proxy": self._proxy_for(url.scheme, url.host, url.port)}
            arguments.update(self._files.kwargs, allow_redirects=False, auth=target.auth)
            own = {"Accept-Encoding": "identity", **target.headers, **headers}
            async with session.get(url, headers=own, **arguments) as reply:
                if 300 <= reply.status < 400 and "location" in reply.headers:
                    target = target.redirected(reply.headers["location"])
                    continue
                if reply.status >= 300 and not (reply.status == 416 and "Range" in headers):
                    raise await _refusal(reply)
                if redirects and shortcut_for:
                    self.keep_shortcut(shortcut_for, target)
                yield reply
                return
        raise Unfit(f"redirects more than {_MOST_REDIRECTS} times. Check the address")

    async def _session(self, loop: Any, **given: Any) -> aiohttp.ClientSession:
        silence = longest_silence()
        usual = {
            "timeout": aiohttp.ClientTimeout(sock_connect=silence, sock_read=silence),
            "read_bufsize": 1 << 20,
        }
        if "connector" not in given:
            usual["connector"] = aiohttp.TCPConnector(ssl=self._tls, limit=CONNECTIONS)
        return aiohttp.ClientSession(**{**usual, **given, "auto_decompress": False})


def _proxy_for(scheme: str, host: str, port: int) -> str | None:
    """aiohttp's `trust_env` would look this up on another thread, for every request."""
    proxy = urllib.request.getproxies().get(scheme)
    if not proxy or urllib.request.proxy_bypass(f"{host}:{port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _refusal(reply: aiohttp.ClientResponse) -> Refused:
    """With what the Hub's header, Google's JSON or S3's XML says. A page may echo secrets."""
    reason = reply.headers.get("x-error-message") or reply.reason or ""
    body = (await reply.content.read(2000)).decode(errors="replace")
    said = re.search(r'<Code>(\w+)</Code>|"message":\s*"((?:[^"\\]|\\.)*)"', body)
    return Refused(reply.status, (said[1] or said[2]) if said else reason, reply.headers)
