"""Asking for a range, and reading the reply."""

from itertools import pairwise
from typing import Any

from hvd_data.storage.settings import LARGEST_MEMBER
from hvd_data.storage.stores.contract import Children, Info, Range

Reply = tuple[list[bytes], Info]
Page = tuple[Children, str | None]  # and the token of the next one


class Unfit(Exception):
    """An answer that asking again would not change. The text follows the address in a message."""


def status_of(error: BaseException) -> int | None:
    """The HTTP status, as botocore, aiohttp, gcsfs and Azure's library each give it."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return status
    found = (getattr(error, name, None) for name in ("status", "status_code", "code"))
    return next((value for value in found if isinstance(value, int) and value >= 300), None)


async def read_pieces(body: Any, edges: list[int]) -> list[bytes]:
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


def span_of(edges: list[int]) -> Range | None:
    return (edges[0], edges[-1]) if edges else None


def checked_size(span: Range | None, content_range: str | None, length: int | None) -> int:
    """The whole file's size. Called before the body is read, which might be all of a huge file."""
    if span is None:
        if (length or 0) > LARGEST_MEMBER:
            raise Unfit(f"has {length:,} bytes, and the limit is 1 GiB. Remove it")
        return length or 0
    if content_range is None and span[0] == 0 and length is not None and length <= span[1]:
        return length
    sent, _, size = (content_range or "").partition("/")
    if not size.isdigit() or sent != f"bytes {span[0]}-{min(span[1], int(size)) - 1}":
        raise ranges_ignored()
    return int(size)


def ranges_ignored() -> Unfit:
    return Unfit(
        "is on a server that ignores requests for a range of bytes, as `python -m http.server` "
        "does. Use one that honours them, such as nginx, or download the file"
    )


def range_header(span: Range | None) -> dict[str, str]:
    return {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}


def length_of(span: Range | None) -> int:
    """A guess for a whole file: it only sets a time limit."""
    return span[1] - span[0] if span else 4 << 20
