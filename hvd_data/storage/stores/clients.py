"""One attempt at a request, for each kind of store.

S3 and web servers are asked through the session that fsspec has set up, since its own `cat_file`
drops the reply's headers. They tell whether the range was honoured, and which version was read.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from itertools import pairwise
from typing import Any, TypeVar

import fsspec
import fsspec.asyn

from hvd_data.storage.addresses import split_query
from hvd_data.storage.settings import LARGEST_MEMBER, patience
from hvd_data.storage.stores.contract import Children, Info, Range, cut, version_of

T = TypeVar("T")
Reply = tuple[list[bytes], Info]
Page = tuple[Children, str | None]  # and the token of the next one

CONNECTIONS = 64
_LONGEST_SILENCE = 15.0
_SLOWEST_BYTES_A_SECOND = 20_000
_VERSION_FIELDS = ("ETag", "etag", "generation", "blob_id", "mtime", "last_modified", "created")


class Unfit(Exception):
    """An answer that asking again would not change. The text follows the address in a message."""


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
        span = _span(edges)
        start, stop = span or (None, None)
        data = self._call("cat_file", address, start=start, end=stop, size=_length(span))
        if span and len(data) > _length(span):
            raise _ranges_ignored()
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


class S3Client(Client):
    def stat(self, address: str) -> Info:
        # A refused HEAD has no body, and so gives no reason.
        return self.read(address, [0, 1])[1]

    def read(self, address: str, edges: list[int]) -> Reply:
        (bucket, key), span = _bucket_and_key(address), _span(edges)
        if not key:
            raise FileNotFoundError(address)

        async def get() -> Reply:
            try:
                reply = await self._ask("get_object", bucket, Key=key, **_range_header(span))
            except Exception as error:
                if status_of(error) != 416:  # the object ends before the range
                    raise
                reply = await self._ask("head_object", bucket, Key=key)
                return cut(b"", edges), Info(reply["ContentLength"], version_of(reply.get("ETag")))
            try:
                size = _checked_size(span, reply.get("ContentRange"), reply.get("ContentLength"))
                return await _pieces(reply["Body"], edges), Info(
                    size, version_of(reply.get("ETag"))
                )
            finally:
                reply["Body"].close()

        return self._run(get, _length(span))

    def page(self, address: str, deep: bool, token: str | None) -> Page:
        bucket, key = _bucket_and_key(address)
        prefix = f"{key}/" if key else ""
        arguments = {"Prefix": prefix, "Delimiter": "" if deep else "/"}
        if token:
            arguments["ContinuationToken"] = token
        reply = self._run(lambda: self._ask("list_objects_v2", bucket, **arguments))
        found = Children(
            [e["Prefix"][len(prefix) : -1] for e in reply.get("CommonPrefixes", ())], []
        )
        for entry in reply.get("Contents", ()):
            name = entry["Key"][len(prefix) :]
            if name.endswith("/"):
                found.folders.append(name[:-1])
            elif name:
                found.files.append((name, Info(entry["Size"], version_of(entry.get("ETag")))))
        return found, reply["NextContinuationToken"] if reply.get("IsTruncated") else None

    def _completed(self, options: dict[str, Any]) -> dict[str, Any]:
        config = {
            "max_pool_connections": CONNECTIONS,
            "read_timeout": self._silence,
            "retries": {"total_max_attempts": 1},  # ours are the only ones
        }
        return {**options, "config_kwargs": {**config, **(options.get("config_kwargs") or {})}}

    async def _ask(self, operation: str, bucket: str, **arguments: Any) -> Any:
        await self._files.set_session()
        client = await self._files.get_s3(bucket)
        arguments.update(self._files.req_kw)
        if "Key" in arguments:
            extra = self._files.s3_additional_kwargs
            arguments.update({name: extra[name] for name in extra if name.startswith("SSECust")})
        return await getattr(client, operation)(Bucket=bucket, **arguments)


class WebClient(Client):
    def stat(self, address: str) -> Info:
        # A signed URL allows GET alone.
        return self._run(lambda: self._get(address, [0, 1], wants_body=False))[1]

    def read(self, address: str, edges: list[int]) -> Reply:
        return self._run(lambda: self._get(address, edges, wants_body=True), _length(_span(edges)))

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

        arguments, span = dict(self._files.kwargs), _span(edges)
        own = {"Accept-Encoding": "identity", **_range_header(span)}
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
            size = _checked_size(span, headers.get("Content-Range"), reply.content_length)
            pieces = await _pieces(reply.content, edges)
            return pieces, Info(size if span else len(pieces[0]), version)


def status_of(error: BaseException) -> int | None:
    """The HTTP status, as botocore, aiohttp, gcsfs and Azure's library each give it."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return status
    found = (getattr(error, name, None) for name in ("status", "status_code", "code"))
    return next((value for value in found if isinstance(value, int) and value >= 300), None)


async def _pieces(body: Any, edges: list[int]) -> list[bytes]:
    """Each is put together as it arrives, which spares a copy of the whole reply."""
    if not edges:
        return [await body.read()]
    pieces = []
    for start, stop in pairwise(edges):
        chunks = []
        while start < stop and (chunk := await body.read(stop - start)):
            chunks.append(chunk)
            start += len(chunk)
        pieces.append(b"".join(chunks))
    await body.read()  # to its end, so that the connection can be used again
    return pieces


def _span(edges: list[int]) -> Range | None:
    return (edges[0], edges[-1]) if edges else None


def _checked_size(span: Range | None, content_range: str | None, length: int | None) -> int:
    """The whole file's size. Called before the body is read, which might be all of a huge file."""
    if span is None:
        if (length or 0) > LARGEST_MEMBER:
            raise Unfit(f"has {length:,} bytes, and the limit is 1 GiB. Remove it")
        return length or 0
    if content_range is None and span[0] == 0 and length is not None and length <= span[1]:
        return length
    sent, _, size = (content_range or "").partition("/")
    if not size.isdigit() or sent != f"bytes {span[0]}-{min(span[1], int(size)) - 1}":
        raise _ranges_ignored()
    return int(size)


def _ranges_ignored() -> Unfit:
    return Unfit(
        "is on a server that ignores requests for a range of bytes, as `python -m http.server` "
        "does. Use one that honours them, such as nginx, or download the file"
    )


def _range_header(span: Range | None) -> dict[str, str]:
    return {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}


def _length(span: Range | None) -> int:
    """A guess for a whole file: it only sets a time limit."""
    return span[1] - span[0] if span else 4 << 20


def _bucket_and_key(address: str) -> tuple[str, str]:
    bucket, _, key = address.partition("://")[2].partition("/")
    return bucket, key


def _info(details: Mapping[str, Any]) -> Info:
    tag = next(filter(None, map(details.get, _VERSION_FIELDS)), None)
    return Info(int(details["size"]), version_of(tag))
