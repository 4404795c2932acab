"""Asking for a range, and reading the reply."""

import zlib
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from hvd_data.storage.settings import LARGEST_MEMBER
from hvd_data.storage.stores.clients.base import Reply
from hvd_data.storage.stores.contract import Info, cut, version_of
from hvd_data.storage.stores.failures import Unfit

_CHUNK = 1 << 20


def range_header(edges: list[int]) -> dict[str, str]:
    return {"Range": f"bytes={edges[0]}-{edges[-1] - 1}"} if edges else {}


def info_of(headers: Mapping[str, str]) -> Info:
    """Of the whole file, as the store keeps it. `headers` answer to names in lower case."""
    size = headers.get("content-range", "").rpartition("/")[2] or headers.get("content-length", "")
    version = version_of(headers.get("etag") or headers.get("last-modified"))
    return Info(int(size) if size.isdigit() else 0, version)


async def read_reply(headers: Mapping[str, str], body: Any, edges: list[int]) -> Reply:
    """The headers are checked first, since the body might be all of a huge file."""
    info = info_of(headers)
    if not edges:
        check_size(info.size)
        data = await _whole(body)
        info = Info(len(data), info.version)
        return [without_encoding(data, headers.get("content-encoding"))], info
    start, stop = edges[0], min(edges[-1], info.size)
    if "content-range" in headers:
        if start >= stop:
            return cut(b"", edges), info
        if headers["content-range"] != f"bytes {start}-{stop - 1}/{info.size}":
            raise ranges_ignored()
    elif start or info.size > edges[-1] or "content-length" not in headers:
        raise ranges_ignored(headers.get("content-encoding"))
    length = headers.get("content-length", str(stop - start))
    if length != str(stop - start) and (encoding := headers.get("content-encoding")):
        raise ranges_ignored(encoding)
    pieces = [await _piece(body, min(end, stop) - begin) for begin, end in pairwise(edges)]
    await body.read(1)  # to its end, so that the connection can be used again
    return pieces, info


def without_encoding(data: bytes, encoding: str | None) -> bytes:
    """A whole file, which a store may keep compressed and send that way."""
    if encoding in ("br", "zstd", "compress"):
        raise Unfit(f"is sent with Content-Encoding: {encoding}. Store it as it is, or with gzip")
    if encoding not in ("gzip", "x-gzip", "deflate"):
        return data
    try:
        content = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(data, LARGEST_MEMBER + 1)
    except zlib.error:
        return data  # it is only labelled so
    check_size(len(content))
    return content


def check_size(size: int) -> None:
    if size > LARGEST_MEMBER:
        raise Unfit(f"has {size:,} bytes or more, and the limit is 1 GiB. Remove it")


def ranges_ignored(encoding: str | None = None) -> Unfit:
    if encoding not in (None, "identity"):
        return Unfit(
            f"is compressed as it is sent (Content-Encoding: {encoding}), so it cannot be read by "
            "range. Turn that off on the server, or download the file"
        )
    return Unfit(
        "is on a server that ignores requests for a range of bytes, as `python -m http.server` "
        "does. Use one that honours them, such as nginx, or download the file"
    )


async def _whole(body: Any) -> bytes:
    chunks, size = [], 0
    while chunk := await body.read(_CHUNK):
        chunks.append(chunk)
        check_size(size := size + len(chunk))
    return b"".join(chunks)


async def _piece(body: Any, length: int) -> bytes:
    """Each is put together as it arrives, which spares a copy of the whole reply."""
    chunks = []
    while length > 0:
        if not (chunk := await body.read(length)):
            raise ConnectionError("the reply ended early")
        chunks.append(chunk)
        length -= len(chunk)
    return b"".join(chunks)
