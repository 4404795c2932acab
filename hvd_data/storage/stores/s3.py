"""One attempt at a request to S3.

It goes through the session that s3fs has set up, since its `cat_file` drops the reply's
headers. They tell whether the range was honoured, and which version was read.
"""

from typing import Any

from hvd_data.storage.stores.client import Client
from hvd_data.storage.stores.contract import Children, Info, cut, version_of
from hvd_data.storage.stores.replies import (
    Page,
    Reply,
    checked_size,
    length_of,
    range_header,
    read_pieces,
    span_of,
    status_of,
)

_CONNECTIONS = 64


class S3Client(Client):
    def stat(self, address: str) -> Info:
        # A refused HEAD has no body, and so gives no reason.
        return self.read(address, [0, 1])[1]

    def read(self, address: str, edges: list[int]) -> Reply:
        (bucket, key), span = _bucket_and_key(address), span_of(edges)
        if not key:
            raise FileNotFoundError(address)

        async def get() -> Reply:
            try:
                reply = await self._ask("get_object", bucket, Key=key, **range_header(span))
            except Exception as error:
                if status_of(error) != 416:  # the object ends before the range
                    raise
                reply = await self._ask("head_object", bucket, Key=key)
                return cut(b"", edges), Info(reply["ContentLength"], version_of(reply.get("ETag")))
            try:
                size = checked_size(span, reply.get("ContentRange"), reply.get("ContentLength"))
                return await read_pieces(reply["Body"], edges), Info(
                    size, version_of(reply.get("ETag"))
                )
            finally:
                reply["Body"].close()

        return self._run(get, length_of(span))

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
            "max_pool_connections": _CONNECTIONS,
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


def _bucket_and_key(address: str) -> tuple[str, str]:
    bucket, _, key = address.partition("://")[2].partition("/")
    return bucket, key
