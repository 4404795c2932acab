"""S3, through the botocore client that s3fs sets up. s3fs's own reads drop a reply's headers.

botocore takes five times the CPU of a plain request. So the range is left out of what it signs,
and the signed request serves as a shortcut to the object's other ranges.
"""

import os
import ssl
import time
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import s3fs
from botocore.httpsession import get_cert_path
from yarl import URL

from hvd_data.storage.stores.clients.base import (
    CONNECTIONS,
    UNSHARED,
    Options,
    Page,
    Reply,
    bucket_and_key,
    children_of,
    longest_silence,
)
from hvd_data.storage.stores.clients.http import Http, Target
from hvd_data.storage.stores.clients.replies import info_of, range_header, read_reply
from hvd_data.storage.stores.contract import Info, cut, version_of
from hvd_data.storage.stores.failures import status_of

_SIGNATURE_SECONDS = 240.0  # S3 allows 15 minutes, less the error of this host's clock


@dataclass
class _Read:
    edges: list[int]
    signed: Target | None = None


_read: ContextVar[_Read] = ContextVar("read")


class S3Client:
    def __init__(self, options: Options) -> None:
        config = {
            "max_pool_connections": CONNECTIONS,
            "read_timeout": longest_silence(),
            "retries": {"total_max_attempts": 1},  # ours are the only ones
            **(options.get("config_kwargs") or {}),
        }
        self._files = s3fs.S3FileSystem(**{**options, "config_kwargs": config, **UNSHARED})
        self._files.connect()
        # Only botocore knows how to connect with these.
        self._has_shortcuts = not config.keys() & {"proxies", "proxies_config", "client_cert"}
        self._http = Http({}, self._tls())

    async def stat(self, address: str) -> Info:
        return (await self._get(address, [0, 1]))[1]  # a refused HEAD would give no reason

    async def read(self, address: str, edges: list[int]) -> Reply:
        return await self._http.by_shortcut(address, edges, partial(self._get, address, edges))

    async def page(self, address: str, deep: bool, token: str | None) -> Page:
        bucket, key = bucket_and_key(address)
        arguments = {"Prefix": key and f"{key}/", "Delimiter": "" if deep else "/"}
        if token:
            arguments["ContinuationToken"] = token
        reply = await self._ask("list_objects_v2", bucket, **arguments)
        folders = [(entry["Prefix"], None) for entry in reply.get("CommonPrefixes", ())]
        files = [
            (entry["Key"], Info(entry["Size"], version_of(entry.get("ETag"))))
            for entry in reply.get("Contents", ())
        ]
        token = reply["NextContinuationToken"] if reply.get("IsTruncated") else None
        return children_of(arguments["Prefix"], [*folders, *files]), token

    async def put(self, path: str, address: str) -> None:
        await self._files._put_file(path, address)  # fsspec documents its coroutines by such names

    async def _get(self, address: str, edges: list[int]) -> Reply:
        bucket, key = bucket_and_key(address)
        if not key:
            raise FileNotFoundError(address)
        _read.set(read := _Read(edges))
        try:
            reply = await self._ask("get_object", bucket, Key=key)
        except Exception as error:
            if status_of(error) != 416:  # the object ends before the range
                raise
            reply = await self._ask("head_object", bucket, Key=key)
            return cut(b"", edges), info_of(reply["ResponseMetadata"]["HTTPHeaders"])
        if edges and read.signed and self._has_shortcuts:
            self._http.keep_shortcut(address, read.signed)
        try:
            return await read_reply(reply["ResponseMetadata"]["HTTPHeaders"], reply["Body"], edges)
        finally:
            reply["Body"].close()

    async def _ask(self, operation: str, bucket: str, **arguments: Any) -> Any:
        await self._files.set_session()
        client = await self._files.get_s3(bucket)
        client.meta.events.register("before-send.s3.GetObject", _add_range, unique_id=__name__)
        arguments.update(self._files.req_kw)
        if "Key" in arguments:
            extra = self._files.s3_additional_kwargs
            arguments.update({name: extra[name] for name in extra if name.startswith("SSECust")})
        return await getattr(client, operation)(Bucket=bucket, **arguments)

    def _tls(self) -> ssl.SSLContext | bool:
        """Trusts what botocore trusts."""
        verify = self._files.client_kwargs.get("verify")
        if verify is None:
            bundle = self._files.session.get_config_variable("ca_bundle")
            verify = bundle or os.environ.get("REQUESTS_CA_BUNDLE", True)
        return bool(verify) and ssl.create_default_context(cafile=get_cert_path(verify))


def _add_range(request: Any, **_: Any) -> None:
    """botocore calls it with each request that it has signed."""
    if (read := _read.get(None)) is not None:
        headers = {name: os.fsdecode(value) for name, value in request.headers.items()}
        expiry = time.monotonic() + _SIGNATURE_SECONDS
        read.signed = Target(URL(request.url, encoded=True), headers, expiry=expiry)
        request.headers.update(range_header(read.edges))
