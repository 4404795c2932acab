"""Web servers."""

import netrc
import os
from contextlib import suppress

from yarl import URL

from hvd_data.storage.addresses import split_query
from hvd_data.storage.stores.clients.base import Options, Page, Reply
from hvd_data.storage.stores.clients.http import Http, Target
from hvd_data.storage.stores.contract import Info
from hvd_data.storage.stores.failures import Unfit


class WebClient:
    def __init__(self, options: Options) -> None:
        # Proofs of identity go with each request, so that a redirect can leave them behind.
        options, session = dict(options), dict(options.get("client_kwargs") or {})
        self._headers = dict(session.pop("headers", None) or {})
        self._headers.update(options.pop("headers", None) or {})
        self._auth = options.pop("auth", session.pop("auth", None))
        self._http = Http({**options, "client_kwargs": session})
        self._logins: netrc.netrc | None = None
        if self._auth is None and "authorization" not in map(str.lower, self._headers):
            with suppress(OSError, netrc.NetrcParseError):
                self._logins = netrc.netrc(os.environ.get("NETRC"))

    async def stat(self, address: str) -> Info:
        return await self._http.stat(address, self._target(address))

    async def read(self, address: str, edges: list[int]) -> Reply:
        return await self._http.by_shortcut(
            address, edges, lambda: self._http.read(address, self._target(address), edges)
        )

    async def page(self, address: str, deep: bool, token: str | None) -> Page:
        raise Unfit(
            "is on a web server, which lists nothing. Run `hvd-data index` where the files lie, "
            "and give the result as index="
        )

    async def put(self, path: str, address: str) -> None:
        raise Unfit("is on a web server, which cannot be written to. Write a file, and upload it")

    def _target(self, address: str) -> Target:
        base, query = split_query(address)  # quoting a query anew would break its signature
        url = URL(self._http.quoted(base) + query, encoded=True)
        if self._logins and not url.user and (login := self._logins.authenticators(url.host or "")):
            url = url.with_user(login[0]).with_password(login[2])
        return Target(url, self._headers, self._auth)
